"""Parquet, by DuckDB. Its size once unpacked is reserved before any row is fetched."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.errors import InvalidInput, Unreadable
from nearkin.messages import quote
from nearkin.readers.cells import BYTES_A_NUMBER, BYTES_A_STRING
from nearkin.readers.database import database, literal
from nearkin.readers.options import FileOptions
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import thread_count
from nearkin.tables.column import EXACT_INTEGERS, Column
from nearkin.tables.table import Table, check_width, embedding_names

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NUMBER = re.compile(r"(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))(\[\d*\])?")
_BASE_MEMORY = 2**25
# For each row group: its values, bytes and columns, and the values in one of DuckDB's batches.
_ROW_GROUPS = """
    SELECT sum(num_values), sum(total_uncompressed_size), count(*),
        sum(num_values // greatest(row_group_num_rows // 2048, 1))
    FROM parquet_metadata(?) GROUP BY row_group_id"""


def read_parquet(upload: Upload, options: FileOptions, ids: str | None) -> Table:
    import duckdb

    path = upload.path()
    try:
        with database(path, _BASE_MEMORY + upload.size) as connection:
            groups = connection.execute(_ROW_GROUPS, [path]).fetchall()
            if not (values := sum(group[0] for group in groups)):
                raise InvalidInput("The table has no rows.", code="empty_table")
            _, pages, width, batch = np.max(np.abs(np.array(groups, dtype=object)), axis=0)
            check_width(width)
            reserve(BYTES_A_NUMBER * abs(values), "Unpacking the Parquet file")
            buffers = min(thread_count(), len(groups)) * (3 * pages + 2**17 * width + 64 * batch)
        with database(path, _BASE_MEMORY + buffers) as connection:
            return _read(connection, f"read_parquet({literal(path)})", abs(values))
    except (duckdb.Error, UnicodeError) as error:
        reason = str(error).replace(path, "").splitlines()[0][:200]
        raise Unreadable(f"This is no whole Parquet file. Was it cut short? ({reason})") from None


def _read(connection: "DuckDBPyConnection", source: str, values: int) -> Table:
    header: list[str] = []
    columns: list[Column] = []
    schema = connection.execute(f"DESCRIBE SELECT * FROM {source}").fetchall()
    kinds = [_NUMBER.fullmatch(kind) for _, kind, *_ in schema]
    # Columns are addressed by place, so that no name of the caller's is ever part of a query.
    plain = [f"#{place + 1}" for place, kind in enumerate(kinds) if kind and not kind[3]]
    selected = [f"coalesce({name}::DOUBLE, 'nan'::DOUBLE) AS v{name[1:]}" for name in plain]
    numbers = dict(zip(plain, _fetch(connection, source, selected, values), strict=True))
    for place, ((name, kind, *_), numeric) in enumerate(zip(schema, kinds, strict=True)):
        field = f"#{place + 1}"
        if numeric and numeric[3]:
            embedding = _embedding(connection, source, field, name, values)
            header += embedding_names(name, embedding.shape[1])
            columns += [Column("number", part) for part in embedding.T]
            continue
        header.append(name)
        if numeric and not ("INT" in kind and (np.abs(numbers[field]) >= EXACT_INTEGERS).any()):
            columns.append(Column("number", numbers[field]))
        else:
            exact = kind in ("BOOLEAN", "BIGINT", "UBIGINT")
            columns.append(_values(connection, source, field if exact else f"{field}::VARCHAR"))
    # A data frame with no names numbers its columns.
    return Table.of_columns(
        columns, None if header == list(map(str, range(len(header)))) else header
    )


def _fetch(
    connection: "DuckDBPyConnection", source: str, selected: list[str], most: int
) -> list[Any]:
    """At most as many rows as were reserved, whatever the file's pages hold."""
    if not selected:
        return []
    query = f"SELECT {', '.join(selected)} FROM {source}"
    rows = connection.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0]
    if rows * len(selected) > most:
        raise Unreadable("The Parquet file has more rows than its columns have values.")
    return list(connection.execute(query).fetchnumpy().values())


def _values(connection: "DuckDBPyConnection", source: str, field: str) -> Column:
    """One long string may stand for millions of cells, so the text is measured first."""
    measure = f"SELECT count(*), sum(strlen({field}::VARCHAR)) FROM {source}"
    rows, size = connection.execute(measure).fetchall()[0]
    reserve(BYTES_A_STRING * rows + 3 * (size or 0), "Unpacking the Parquet file")
    (cells,) = connection.execute(f"SELECT {field} FROM {source}").fetchnumpy().values()
    return Column.of(cells.tolist())


def _embedding(
    connection: "DuckDBPyConnection", source: str, field: str, name: str, most: int
) -> Any:
    (lengths,) = _fetch(connection, source, [f"coalesce(len({field}), 0)"], most)
    width = max(int(lengths.max(initial=0)), 1)
    if (ragged := (lengths != width) & (lengths > 0)).any():
        raise InvalidInput(
            f"Column {quote(name)} holds lists of {width} numbers, "
            f"but row {ragged.argmax()} has {lengths[ragged.argmax()]}."
        )
    check_width(width)
    reserve(BYTES_A_NUMBER * max(len(lengths) * width - most, 0), "Unpacking the Parquet file")
    (flat,) = _fetch(
        connection, source, [f"coalesce(unnest({field})::DOUBLE, 'nan'::DOUBLE)"], most
    )
    if lengths.all():
        return flat.reshape(-1, width)
    numbers = np.full((len(lengths), width), np.nan)
    numbers[lengths > 0] = flat.reshape(-1, width)
    return numbers
