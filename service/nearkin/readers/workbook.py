"""Reads xlsx workbooks with calamine.

A few bytes of a workbook can make calamine allocate without bound, and then abort: a cell in the
sheet's far corner is enough. So it runs in a process of its own, with no more than was reserved.
"""

import re
import signal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import orjson

from nearkin.errors import InvalidInput, TooLarge, Unreadable
from nearkin.messages import listing, quote
from nearkin.readers.body import body_rows
from nearkin.readers.cells import parse_rows, table_of_cells
from nearkin.readers.layout import find_layout
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.rows import HEAD_ROWS, Row, is_numeric
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.table import Table

_SCRIPT = Path(__file__).with_name("worksheet.py")
_OUT_OF_ROOM = re.compile(rb"(?i)MemoryError|limit exceeded|alloc")
_BASE_MEMORY = 2**25
_MEMORY_PER_XML_BYTE = 10


def read_workbook(upload: Upload, options: FileOptions, use: TableUse) -> Table:
    """Reads the table on one sheet of a workbook, as if the sheet had been saved as CSV."""
    names, sheet = _read_sheet(upload, options.sheet)
    rows = [Row(line, cells) for line, cells in sheet if line > (options.skip_rows or 0)]
    first_cells = (cell for row in rows[:HEAD_ROWS] for cell in row.cells)
    if options.sheet is None and len(names) > 1 and not any(map(is_numeric, first_cells)):
        raise InvalidInput(
            f"The first sheet begins with no numbers. Send `sheet`, one of {listing(names)}.",
            code="ambiguous_file",
        )
    layout = find_layout(rows[:HEAD_ROWS], options, use)
    return table_of_cells(
        lambda plan: parse_rows(
            body_rows(_with_empty_rows(rows) if use.is_query else rows, layout, options, use), plan
        ),
        layout,
        options,
        None,
        use,
    )


def _with_empty_rows(rows: list[Row]) -> Iterator[Row]:
    """Puts back the empty rows between the filled ones."""
    empty = [""] * len(rows[0].cells)
    for before, row in zip([rows[0], *rows], rows, strict=False):
        yield from (Row(line, empty) for line in range(before.line + 1, row.line))
        yield row


def _read_sheet(upload: Upload, name: str | None) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Gives the names of all sheets, and the filled rows of one with their numbers."""
    reserve(10 * min(upload.size, _BASE_MEMORY), "Opening the workbook")
    try:
        with zipfile.ZipFile(upload.rewound()) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        raise Unreadable("This is no whole xlsx workbook. Was it cut short?") from None
    memory = _BASE_MEMORY + _MEMORY_PER_XML_BYTE * unpacked
    reserve(memory, "Unpacking the workbook")
    done = _run_script(upload, orjson.dumps([name, memory]))
    stopped = done.returncode in (-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGXCPU)
    if stopped or (done.returncode and _OUT_OF_ROOM.search(done.stderr)):
        raise TooLarge(
            f"The workbook unpacks to more than the {memory:,} bytes that its {unpacked:,} bytes "
            "of content account for. Is there a stray cell far from the table?",
            code="memory_limit",
        )
    if done.returncode:
        raise Unreadable("The workbook is damaged, or is no xlsx file. Save it again.")
    names, rows = orjson.loads(done.stdout)
    if rows is None:
        raise InvalidInput(f"`sheet` is {quote(name)}, but the sheets are {listing(names)}.")
    return names, rows


def _run_script(upload: Upload, request: bytes) -> subprocess.CompletedProcess[bytes]:
    """Runs `worksheet.py` on the file, and kills it if the work is cancelled."""
    command = [sys.executable, "-P", str(_SCRIPT), upload.path()]
    with tempfile.TemporaryFile() as stdin:
        stdin.write(request)
        stdin.seek(0)
        child = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[upload.file.fileno()],
            start_new_session=True,  # so that it outlives a Ctrl-C for as long as the drain does
        )
    with child:
        try:
            while True:
                checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = child.communicate(timeout=0.05)
                    return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)
        finally:
            child.kill()
