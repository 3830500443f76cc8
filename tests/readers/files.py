"""Makes files in memory, and sends them as datasets, whose ids are hashes of their content."""

import io

import numpy as np
import openpyxl
import pyarrow.parquet as pq


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def npy(array):
    return saved(lambda file: np.save(file, array))


def parquet(table, **options):
    return saved(lambda file: pq.write_table(table, file, compression="zstd", **options))


def xlsx(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook.save)


def upload(client, name, content, **fields):
    file = (name, content, "application/octet-stream")
    return client.post("/datasets", files={"data": file}, data=fields)


def described(client, data):
    reply = client.post("/datasets", json={"data": data})
    assert reply.status_code == 200
    return reply.json()


def as_split(client, columns, rows):
    return described(client, {"columns": list(columns), "data": rows})
