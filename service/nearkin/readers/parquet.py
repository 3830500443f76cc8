"""Reads Parquet with pyarrow. What the file unpacks to is reserved before any page is unpacked."""

import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.readers.arrow import UNPACKING, arrow_errors, table_of_arrow
from nearkin.readers.parquet_pages import pages_by_column
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.table import Table, check_height, check_width

_BATCH_ROWS, _BATCH_BYTES = 2**20, 2**26
_BYTES_PER_VALUE = 16  # in Arrow, with its nesting levels
_BYTES_PER_PAGE, _MEMORY_PER_FOOTER_BYTE = 2**10, 50


def read_parquet(upload: Upload) -> Table:
    """Reads a Parquet file, in the calling thread alone."""
    reserve(2 * upload.size, UNPACKING)
    with arrow_errors("Parquet"):
        return table_of_arrow(_read_batches(upload.rewound().read()))


def _read_batches(content: bytes) -> pa.Table:
    footer_size = int.from_bytes(content[-8:-4], "little")
    if footer_size < len(content):  # else the file is damaged, which pyarrow will say
        reserve(_MEMORY_PER_FOOTER_BYTE * footer_size, UNPACKING)
    metadata = pq.read_metadata(pa.BufferReader(content))
    check_width(metadata.num_columns)
    check_height(metadata.num_rows)
    batch_rows, as_dictionary = _BATCH_ROWS, []
    for index, pages in enumerate(pages_by_column(content, footer_size)):
        column, has_dictionary = metadata.schema.column(index), False
        value_bytes = _BYTES_PER_VALUE + max(column.length, 0)
        # One stored string can stand for any number of cells. A dictionary keeps it single. Strings
        # that share prefixes are unpacked a few rows at a time: none is longer than its page.
        for page in pages:
            reserve(_BYTES_PER_PAGE + 2 * page.size + value_bytes * page.values, UNPACKING)
            has_dictionary |= page.is_dictionary
            if page.shares_prefixes and column.max_repetition_level:
                reserve(page.size * page.values, UNPACKING)
            elif page.shares_prefixes:
                row_bytes = (1 + page.size) * metadata.num_columns
                batch_rows = min(batch_rows, 1 + _BATCH_BYTES // row_bytes)
        if has_dictionary and column.physical_type == "BYTE_ARRAY":
            as_dictionary.append(index)
    file = pq.ParquetFile(
        pa.BufferReader(content), metadata=metadata, read_dictionary=as_dictionary, pre_buffer=False
    )
    batches = []
    for group in range(metadata.num_row_groups):
        for index, batch in enumerate(file.iter_batches(batch_rows, [group], use_threads=False)):
            checkpoint()
            if index or batch_rows < _BATCH_ROWS:  # each has its own strings and dictionaries
                reserve(batch.nbytes + _BYTES_PER_PAGE * batch.num_columns, UNPACKING)
            batches.append(batch)
    return pa.Table.from_batches(batches, file.schema_arrow)
