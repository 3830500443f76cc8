"""Large text files, which must read in blocks exactly as they do line by line."""

import tempfile
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.errors import Cancelled, NearkinError
from nearkin.readers import Upload, blocks, delimited, read_table
from nearkin.readers.options import FileOptions
from nearkin.runtime.tasks import TaskContext, running

WIDTH = 70
NAMES = [f"f{place}" for place in range(WIDTH)]
NUMBERS = np.random.default_rng(0).normal(size=(40, WIDTH)).round(4).astype(str).tolist()
LATE = 30  # a row that the layout is not judged by


def read(content, *, by_line=False, may_fall_back=True):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryFile() as file:
        patch.setattr(delimited, "HEAD_ROWS", 15)
        patch.setattr(delimited, "_SMALL", np.inf if by_line else 0)
        patch.setattr(blocks, "_BLOCK_BYTES", 2000)
        if not may_fall_back:
            patch.delattr(delimited, "parse_rows")
        file.write(content.encode(errors="surrogateescape"))
        return read_table(Upload(file), FileOptions())


def outcome(content, **options):
    try:
        table = read(content, **options)
    except NearkinError as error:
        return error.code, error.detail
    return table.digest, list(table.lines)


def saved(rows, delimiter=",", ending="\n"):
    return "".join(delimiter.join(row) + ending for row in rows)


def labelled(key="c{}", kind="k {}"):
    rows = [[key.format(n), *row, kind.format(n % 3)] for n, row in enumerate(NUMBERS)]
    return [["id", *NAMES, "kind"], *rows]


def with_cell(rows, cell, place=5, row=LATE):
    return [*rows[:row], [*rows[row][:place], cell, *rows[row][place + 1 :]], *rows[row + 1 :]]


REGULAR = {
    "bare": saved(NUMBERS),
    "BOM": "\ufeff" + saved([[f"é{n}", *row] for n, row in enumerate(NUMBERS)]),
    "no last line break": saved(NUMBERS).rstrip(),
    "empty last lines": saved(NUMBERS) + "\n\r\n" * 1000,
    "title": "Measurements\n\n" + saved(labelled()),
    "CRLF": saved(labelled(), ending="\r\n"),
    "tabs": saved(labelled(), "\t"),
    "spaces": saved(NUMBERS, " "),
    "spaces after commas": saved(labelled(), ", "),
    "decimal commas": saved(labelled(), ";").replace(".", ","),
    "trailing delimiter": saved(labelled(), ending=",\n"),
    "spaces around pipes": saved(labelled(), " | "),
    "all in quotes": saved([[f'"{cell}"' for cell in row] for row in labelled()], ending="\r\n"),
    "trailing delimiter below the header": saved(labelled()[:1])
    + saved(labelled()[1:], ending=",\n"),
    "signs and bare points": saved(NUMBERS).replace(",0.", ",.").replace(",1.", ",+1."),
    "quotes": saved(labelled('"{}"', '"a, b ""{}"", c"')),
    "ids like 007": saved(labelled("{:03}")),
    "text in the middle": saved(
        [[*row[:9], "ab"[n % 2], *row[9:]] for n, row in enumerate(NUMBERS)]
    ),
}
for word in "", " ", "NA", "-", "-0", "5.", '"1.5"', "1e300", "12%", "oops", "1234567890123456789":
    for place in 0, 5, WIDTH - 1:
        REGULAR[f"{word!r} in column {place}"] = saved(with_cell(NUMBERS, word, place))


@pytest.mark.parametrize("form", REGULAR)
def test_a_regular_file_is_not_read_by_line_but_gives_the_same(form):
    expected = read(REGULAR[form], by_line=True)
    table = read(REGULAR[form], may_fall_back=False)
    assert (table.digest, list(table.lines)) == (expected.digest, list(expected.lines))


@pytest.mark.parametrize("spelling", ["{!r}", "{:.18e}", "{:.30E}", "{:.6f}", "{:.0f}", "halfway"])
def test_numbers_have_the_bits_that_float_gives(spelling):
    def spell(number):
        if spelling == "halfway":
            return f"{(Decimal(number) + Decimal(np.nextafter(number, 1))) / 2:e}"
        return spelling.format(number)

    random = np.random.default_rng(1)
    powers = random.integers(-3 if spelling.endswith("f}") else -330, 14, (40, WIDTH))
    numbers = random.normal(size=powers.shape) * 10.0**powers
    cells = [list(map(spell, row)) for row in numbers.tolist()]
    expected = np.array([list(map(float, row)) for row in cells])
    assert read(saved(cells), may_fall_back=False).numbers.tobytes() == expected.tobytes()


ODD_CELLS = [
    *("007", "+1", ".5", "-0.0", "-0e1", "-1e-999", "1e999", "1e-0", "1_0", "1 2", "0x1", "--1"),
    *("9" * 16, "9" * 30, "true", "null", "inf", "[1]", "[1", "1]", "{}", "$5", "\t1", "1\t", "٣"),
    *("1,5", "1.5", "1;5", '"1,5"', '"', '""', '1"', '"1"2', ' "1"', '"1" ', '"a\nb"', '="01"'),
    *("\r", "\r1", "\n", "\n\n", "\0", "\udcff", "\ufeff1", "# note", "Total"),
    *("nan", "+nan", "infinity", "1e", "1d5", " 007", "+12345678", "0" * 20, '""""', '" 1 "'),
]
CHANGES = st.tuples(
    st.sampled_from(ODD_CELLS), st.sampled_from([0, 1, 5, WIDTH + 1]), st.integers(LATE, 40)
)


@pytest.mark.parametrize("cell", ODD_CELLS, ids=lambda cell: ascii(cell[:30]))
def test_an_odd_cell_gives_the_same_table_or_error(cell):
    for place in 0, 5, WIDTH + 1:
        content = saved(with_cell(labelled(), cell, place))
        assert outcome(content) == outcome(content, by_line=True)


@settings(max_examples=60)
@given(
    changes=st.lists(CHANGES, max_size=3),
    delimiter=st.sampled_from(",;\t "),
    mark=st.sampled_from([".", ",", ""]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_odd_cells_together_give_the_same_table_or_error(changes, delimiter, mark, ending):
    rows = [
        [cell.replace("0.", "1.").replace(".", mark) for cell in row] for row in labelled(kind="k")
    ]
    for change in changes:
        rows = with_cell(rows, *change)
    content = saved(rows, delimiter, ending)
    assert outcome(content) == outcome(content, by_line=True)


@pytest.mark.parametrize(
    "line",
    ["", "# checked", "," * (WIDTH + 1), ",".join(labelled()[0]), ",".join(labelled()[1][:-1])],
    ids=lambda line: line[:9],
)
def test_a_line_that_is_no_row_gives_the_same_table_or_error(line):
    for row in range(LATE, 42):  # at each place in a block
        content = saved([*labelled()[:row], [line], *labelled()[row:]])
        assert outcome(content) == outcome(content, by_line=True)


def test_a_short_row_is_not_made_up_for_by_a_long_one():
    rows = [*NUMBERS[:LATE], NUMBERS[0][1:], [*NUMBERS[0], "1"], *NUMBERS[LATE:]]
    assert outcome(saved(rows))[1].startswith(f"Line {LATE + 1} has {WIDTH - 1} cells")


def test_empty_lines_do_not_count_against_the_memory_limit(serve):
    content = saved(NUMBERS) + "\n" * 500_000 + saved(NUMBERS)
    reply = serve(max_memory="64MiB").post("/datasets", files={"data": ("a.csv", content)})
    assert reply.json()["n_samples"] == 2 * len(NUMBERS)


@pytest.mark.parametrize("by_line", [True, False])
def test_reading_can_be_cancelled(by_line):
    with running(TaskContext(cancelled=True)), pytest.raises(Cancelled):
        read(saved(NUMBERS), by_line=by_line)
