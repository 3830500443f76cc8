"""The readers of uploaded files. JSON is parsed by the API, and `json_forms` makes it a table."""

from nearkin.errors import InvalidInput
from nearkin.messages import listing
from nearkin.readers.delimited import read_delimited
from nearkin.readers.formats import FILE_TYPES, MEDIA_TYPES, find_format
from nearkin.readers.npy import read_npy
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.upload import Upload
from nearkin.readers.workbook import read_workbook
from nearkin.tables.blanks import with_blanks
from nearkin.tables.column import Column
from nearkin.tables.table import Table

__all__ = ["FILE_TYPES", "MEDIA_TYPES", "Upload", "only_column", "read_column", "read_table"]

_ANY_USE = TableUse()


def read_table(upload: Upload, options: FileOptions, use: TableUse = _ANY_USE) -> Table:
    """Reads a file that is not JSON. pyarrow is imported on first use, to keep start-up short."""
    match find_format(upload):
        case "npy":
            table = read_npy(upload)
        case "parquet":
            from nearkin.readers.parquet import read_parquet

            table = read_parquet(upload)
        case "arrow":
            from nearkin.readers.arrow_ipc import read_arrow_ipc

            table = read_arrow_ipc(upload)
        case "xlsx":
            table = read_workbook(upload, options, use)
        case _:
            table = read_delimited(upload, options, use)
    return with_blanks(table, options.na_values or {})


def read_column(upload: Upload, options: FileOptions, field: str, rows: int | None) -> Column:
    """Reads a file of one value a row. The table's `rows` tell whether it has a header."""
    table = read_table(upload, options)
    if options.header is None and rows == len(table) + (1 if table.header else -1):
        table = read_table(upload, options.model_copy(update={"header": not table.header}))
    return only_column(table, field)


def only_column(table: Table, field: str) -> Column:
    """Gives the one column of a table, or the one that is named after the request's field."""
    names = table.names[1:] if table.row_names else table.names
    if len(names) > 1 and table.find(field) is None:
        raise InvalidInput(
            f"The file must have one column, or one named {field}, but has {listing(names)}."
        )
    return table.column(table.find(field) or names[0])
