"""A script that prints a workbook's sheet names and one sheet's rows, within a limit of memory.

It imports nothing of Nearkin, so that it starts in a few milliseconds.
"""

import datetime
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

_INTERPRETER = 2**25


def main() -> None:
    """Reads the sheet that standard input names from the file in the first argument."""
    wanted, memory = orjson.loads(sys.stdin.buffer.read())
    seconds = 5 + memory // 2**24
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (_INTERPRETER + memory,) * 2)
    with Path(sys.argv[1]).open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    shown = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    names = {str(index): name for index, name in enumerate(shown)}
    names |= {name.casefold(): name for name in workbook.sheet_names}
    rows = None
    if name := names.get((wanted or "0").casefold(), None if wanted else shown[0]):
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        first_line = sheet.start[0] + 1 if sheet.start else 1
        grid: Sequence[Sequence[object]] = sheet.to_python(preserve_errors=True)
        cells = enumerate(grid, first_line)
        rows = [(line, list(map(_text, row))) for line, row in cells if row.count("") < len(row)]
    sys.stdout.buffer.write(orjson.dumps([workbook.sheet_names, rows]))


def _text(cell: object) -> str:
    """Spells a cell as a CSV file would, but in full precision."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return cell.value if isinstance(cell, CellError) else str(cell)


if __name__ == "__main__":
    main()
