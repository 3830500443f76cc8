"""The memory that writing a reply takes, so that one too large is refused before the work."""

from nearkin.base.contract import Layout
from nearkin.models.results import RowResults
from nearkin.runtime.memory import is_charging, reserve, scratch
from nearkin.tables.column import Column

# A value in its array, and its text at the longest, held once in pieces and once whole.
NUMBER_BYTES, INTEGER_BYTES = 58, 24
OBJECT_BYTES = 80  # a Python value in a list
_SAMPLE = 64  # values from which the length of text is estimated


def row_bytes(layout: Layout, *of_training_rows: Column | None) -> int:
    """Estimates the bytes of one row of a reply, in which training rows come with these columns."""
    size = 2 * layout.text_length
    for output, width in layout.widths.items():
        size += width * (INTEGER_BYTES if output.type is int else NUMBER_BYTES)
        if output.refers_to_rows:
            size += width * sum(map(_cell_bytes, of_training_rows))
    return size


def reserve_reply(size: int, advice: str = "") -> None:
    """Reserves `size` bytes for the reply."""
    reserve(size, "The reply", advice)


def check_reply(size: int) -> None:
    """Refuses a reply of `size` bytes if it could not be written once the work is done."""
    with scratch():
        reserve_reply(size, "Send fewer rows at a time, or ask for less about each.")


def reserve_results(results: RowResults, advice: str = "", *, inputs: bool = False) -> None:
    """Reserves the memory to write these rows, with their input columns if `inputs`."""
    if not is_charging():
        return
    columns = [results.ids, *(results.inputs.values() if inputs else ())]
    size = results.total * sum(map(_cell_bytes, columns))
    # Beside a dropped row's None or a short list, all values become Python objects.
    boxed = 0 if results.row_map.rows is None and results.lengths is None else OBJECT_BYTES
    for _, _, values, _ in results.columns:
        written = INTEGER_BYTES if values.dtype.kind == "i" else NUMBER_BYTES
        size += values.size * (boxed + written)
        if values.dtype == object and values.size > _SAMPLE:
            some = values.flat[:: values.size // _SAMPLE]
            size += 2 * values.size * len(str(some.tolist())) // len(some)
    reserve_reply(size, advice)


def _cell_bytes(column: Column | None) -> int:
    if column is None:
        return 0
    text = 0 if column.strings is None else column.strings.encoded.nbytes // max(len(column), 1)
    return OBJECT_BYTES + NUMBER_BYTES + 3 * text
