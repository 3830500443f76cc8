"""The readers of uploaded files, and the choice between them."""

from collections.abc import Callable

from nearkin.errors import InvalidInput, Unreadable
from nearkin.messages import listing
from nearkin.readers.delimited import read_delimited
from nearkin.readers.npy import read_npy
from nearkin.readers.options import FileOptions
from nearkin.readers.upload import Upload
from nearkin.readers.workbook import read_workbook
from nearkin.tables.column import Column
from nearkin.tables.table import Table

__all__ = ["FILE_TYPES", "READERS", "Upload", "read_column", "read_table"]

# The last argument names a column to be kept as it is written.
Reader = Callable[[Upload, FileOptions, str | None], Table]


def read_parquet(upload: Upload, options: FileOptions, ids: str | None) -> Table:
    """Reads a Parquet file, importing pyarrow only now so that start-up does not wait for it."""
    from nearkin.readers.parquet import unpack_parquet

    return unpack_parquet(upload)


FILE_TYPES: dict[str, Reader] = {
    "text/csv": read_delimited,
    "application/x-npy": read_npy,
    "application/vnd.apache.parquet": read_parquet,
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": read_workbook,
}
_SPECIFIC_TYPES = FILE_TYPES | {
    "text/tab-separated-values": read_delimited,
    "application/csv": read_delimited,
    "application/x-parquet": read_parquet,
}
READERS = _SPECIFIC_TYPES | dict.fromkeys(
    ("text/plain", "application/octet-stream"), read_delimited
)
_EXTENSIONS: dict[str, Reader] = {
    ".npy": read_npy,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}


def read_table(upload: Upload, options: FileOptions, ids: str | None = None) -> Table:
    """Reads a file with the reader for its media type, or else for its extension."""
    if not upload.size:
        raise Unreadable("The file is empty.", code="empty_file")
    by_name = _EXTENSIONS.get(upload.extension, read_delimited)
    return _SPECIFIC_TYPES.get(upload.media_type, by_name)(upload, options, ids)


def read_column(upload: Upload, options: FileOptions, field: str, rows: int | None) -> Column:
    """Reads a file of one value a row. The table's `rows` tell whether it has a header."""
    table = read_table(upload, options)
    if options.header is None and rows == len(table) + (1 if table.header else -1):
        table = read_table(upload, options.model_copy(update={"header": not table.header}))
    names = table.names[1:] if table.row_names else table.names
    if len(names) > 1 and table.find(field) is None:
        raise InvalidInput(
            f"The file must have one column, or one named {field}, but has {listing(names)}."
        )
    return table.column(table.find(field) or names[0])
