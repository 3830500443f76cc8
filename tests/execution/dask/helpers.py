"""Datasets made of parts, and the comparison of two servers' replies."""

import io

import numpy as np
import pytest

from tests.helpers import ok, post


def upload(client, table):
    """An array, or the text of a CSV file."""
    if isinstance(table, str):
        body, kind = table.encode(), "text/csv"
    else:
        np.save(file := io.BytesIO(), table)
        body, kind = file.getvalue(), "application/x-npy"
    return ok(client.post("/datasets", content=body, headers={"Content-Type": kind}))["dataset_id"]


def joined(client, tables):
    return post(client, "/datasets", parts=[upload(client, t) for t in tables])["dataset_id"]


def blobs(rows, columns=4, seed=0, clusters=5):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(99).normal(size=(clusters, columns)) * 12
    return centres[rng.integers(clusters, size=rows)] + rng.normal(size=(rows, columns))


def customers(part, rows=60):
    """Parts differ in their cities and classes. Some cells are blank, and part 2 has no age."""
    rng = np.random.default_rng(part)
    lines = ["customer_id,age,income,city,weight,tier"]
    for row in range(rows):
        age = "" if part == 2 or row % 17 == 3 else f"{rng.uniform(18, 80):.3f}"
        city = ["Oslo", "Lima", "Köln", "Pune", "Kobe"][part + row % 2]
        weight = 0 if part == 1 else rng.integers(1, 4)
        tier = ["zinc", "gold", "grün", "iron", "alum"][part + row % 3 // 2]
        lines.append(f"{part}{row:04},{age},{rng.uniform(2e4, 9e4):.2f},{city},{weight},{tier}")
    return "\n".join(lines).replace("\n0", "\n00") + "\n"


def assert_alike(found, expected):
    """Equal but for the model's id, and for rounding."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected.keys() - {"model_id", "cached"}:
            assert_alike(found[name], expected[name])
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)
    else:
        assert found == expected
