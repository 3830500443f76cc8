"""Text files as they are really saved. A dataset's id is a hash of its content, so equal ids show
that a file was read exactly as the JSON beside it."""

import csv
import io
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.readers import delimited
from nearkin.readers.json_forms import table_of_json
from tests.readers.files import xlsx

NAMES = ["name", "width", "price", "kind"]
ROWS = [
    ["Zoë", 1.5, 1200, "old oak"],
    ["Bo", -2.25, 35, "elm"],
    ["Cy", 0.125, 1450300, "elm"],
    ["Di", 4, 7, "old oak"],
]
HEADER = "name,width,price,kind\n"
BODY = "Zoë,1.5,1200,old oak\nBo,-2.25,35,elm\nCy,0.125,1450300,elm\nDi,4,7,old oak\n"
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=["small", "large"], autouse=True)
def either_reader(request, monkeypatch):
    if request.param != "small":
        monkeypatch.setattr(delimited, "_SMALL", 0)


def upload(client, text, **fields):
    content = text if isinstance(text, bytes) else text.encode()
    return client.post("/datasets", files={"data": ("table.csv", content)}, data=fields)


def assert_read_as(client, reply, rows, names=None):
    data = rows if names is None else {"columns": names, "data": rows}
    expected = client.post("/datasets", json={"data": data}).json()
    if names is None:  # a file with no header is not prepared as bare rows are, so its id differs
        expected["dataset_id"] = "d_" + replace(table_of_json(rows), from_text_file=True).digest
    assert reply.json() == expected
    assert reply.status_code == 200


FORMS = {
    "clean": CLEAN,
    "no last line break": CLEAN.rstrip(),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "decimal commas": GERMAN,
    "points for thousands": GERMAN.replace("1200", "1.200").replace("1450300", "1.450.300"),
    "spaces for thousands": GERMAN.replace("1200", "1\u00a0200").replace("1450300", "1 450 300"),
    "commas for thousands": CLEAN.replace("1200", '"1,200"').replace("1450300", '"1,450,300"'),
    "currency": CLEAN.replace("1200", '"$1,200.00"').replace("-2.25", "(2.25)"),
    "percent": CLEAN.replace("0.125", "12.5%"),
    "stated delimiter": "sep=;\n" + GERMAN,
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces around quotes": CLEAN.replace(",elm", ', "elm" '),
    "stray spaces in classes": CLEAN.replace("35,elm", "35,elm  "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the body": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "title": "Trees, by kind\n\n" + CLEAN,
    "padded titles": "Trees,,,\nYear:,2026,,\n,,,\n" + CLEAN,
    "comments": "# made by a, b, c, d\n" + CLEAN.replace("Cy", "# checked\nCy"),
    "bare units": HEADER + ",cm,€,\n" + BODY,
    "units": HEADER + ",(cm),[EUR],\n" + BODY,
    "empty rows": CLEAN.replace("Bo", "\n  \n,,,\nBo") + ",,,\n\n",
    "footer": CLEAN + "\nSource: the tree register, 2026\n",
    "padded footer": CLEAN + ",,,\nAll prices are in euros,,,\n",
    "an empty row and a grouped number": CLEAN.replace("Bo", ",,,\nBo").replace("7,", "$7,"),
    "repeated header": CLEAN.replace("Cy", HEADER + "Cy"),
    "margins": "".join(f",,{line},\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_real_file_reads_as_the_clean_table(client, form):
    assert_read_as(client, upload(client, FORMS[form]), ROWS, NAMES)


@pytest.mark.parametrize(
    ("text", "rows", "names"),
    [
        (BODY, ROWS, None),
        ("Trees of the park\n" + BODY, ROWS, None),
        ("1,5;2,25\n3;4,5\n", [[1.5, 2.25], [3, 4.5]], None),
        ("1,2\n3,4\n", [[1, 2], [3, 4]], None),
        ("1.5,2\n", [[1.5, 2]], None),
        ("NA,2\n3,4\n5,6\n", [[None, 2], [3, 4], [5, 6]], None),
        ("bo,,\nal,3,4\ncy,5,6\n", [["bo", None, None], ["al", 3, 4], ["cy", 5, 6]], None),
        ("  1.5   2\n 30.5   4\n  5.5   6\n", [[1.5, 2], [30.5, 4], [5.5, 6]], None),
        ("# a b\n1e0 2e0\n3e0 4e0\n", [[1, 2], [3, 4]], ["a", "b"]),
        ("# a,b\n1,2\n3,4\n", [[1, 2], [3, 4]], ["a", "b"]),
        ("size\n1,5\n2\n3,25\n", [[1.5], [2], [3.25]], ["size"]),
        ('size\n1\n""\n3\n', [[1], [None], [3]], ["size"]),
        ("a,b\n1,NA\n2,n/a\n3,-\n4,\n5,6\n", [[n, None] for n in (1, 2, 3, 4)] + [[5, 6]], "ab"),
        ("a,tags\n1,x;y\n2,y;z\n", [[1, "x;y"], [2, "y;z"]], ["a", "tags"]),
        ('a,b\n1,"x\ny"\n2,"""z"""\n', [[1, "x\ny"], [2, '"z"']], "ab"),
        (
            "land,2019,2020\nfr,1,2.5\nde,3,4\n",
            [["fr", 1, 2.5], ["de", 3, 4]],
            ["land", 2019, 2020],
        ),
        ("id,a\n007,1\n010,2\n", [["007", 1], ["010", 2]], ["id", "a"]),
        ("id,1,2\nx,5,2\ny,3,1\n", [["x", 5, 2], ["y", 3, 1]], ["id", 1, 2]),
        ("Rows:,2\na,b\n1,2\n3,4\n", [[1, 2], [3, 4]], "ab"),
        ("a,b\n#f00,1\n#00f,\n#0f0,2\n", [["#f00", 1], ["#00f", None], ["#0f0", 2]], "ab"),
        ("a\nfoo\n2\n3\n", [["foo"], ["2"], ["3"]], "a"),
        (",a\nx,foo\ny,2\nz,3\n", [["x", "foo"], ["y", "2"], ["z", "3"]], ["", "a"]),
        ("a,b\n1,TRUE\n2,False\n", [[1, True], [2, False]], "ab"),
        (
            ",a,b\n0,x,S\n1,y,S\n2,x,L\n",
            [[0, "x", "S"], [1, "y", "S"], [2, "x", "L"]],
            ["", "a", "b"],
        ),
        (",a,\n0.0,x,\n1.0,y,\n", [[0, "x"], [1, "y"]], ["", "a"]),
        (",x,S\n1,y,S\n2,x,L\n", [[None, "x", "S"], [1, "y", "S"], [2, "x", "L"]], None),
        ("a,a\n1,2\n3,4\n", [[1, 2], [3, 4]], ["a", "a.1"]),
        ('"a","b"\n"x",1,2\n"y",3,4\n', [["x", 1, 2], ["y", 3, 4]], ["", "a", "b"]),
        ("a,b\n1,2\n3,4\nTotal,6\n", [[1, 2], [3, 4]], "ab"),
        ("a;b\n1.200;1,5\n3.400;2\n", [[1200, 1.5], [3400, 2]], "ab"),
    ],
)
def test_layouts(client, text, rows, names):
    assert_read_as(client, upload(client, text), rows, names and list(names))


@pytest.mark.parametrize(
    ("text", "said", "settled_by", "rows"),
    [
        ("a;b\n1,200;2\n3,400;4\n", "decimal", {"decimal": ","}, [[1.2, 2], [3.4, 4]]),
        ("a;b\n1.200;2\n3.400;4\n", "decimal", {"decimal": ","}, [[1200, 2], [3400, 4]]),
        ("a,b\nx,1\ny,2\nTotal,3\n", "skip_footer", {"skip_footer": 1}, [["x", 1], ["y", 2]]),
        ("a,b\né,1\n".encode("cp1252"), "encoding", {"encoding": "cp1252"}, [["é", 1]]),
        (
            "a\tb\n1\t2\n3\t4\n".encode("utf-16"),
            "encoding",
            {"encoding": "utf-16"},
            [[1, 2], [3, 4]],
        ),
    ],
)
def test_an_ambiguous_file_names_the_field_that_settles_it(client, text, said, settled_by, rows):
    refusal = upload(client, text)
    assert refusal.status_code in (400, 422)
    assert f"`{said}`" in refusal.json()["detail"]
    assert_read_as(client, upload(client, text, **settled_by), rows, ["a", "b"])


def test_one_column_of_decimal_commas_could_be_two(client):
    text = "size\n1,5\n2,25\n"
    assert "`decimal`" in upload(client, text).json()["detail"]
    assert_read_as(client, upload(client, text, decimal=","), [[1.5], [2.25]], ["size"])


def test_a_first_row_that_counts_up_could_be_a_header(client):
    text = "0,1,2\n" + "7,3,9\n" * 6
    assert "`header`" in upload(client, text).json()["detail"]
    assert upload(client, text, header="false").json()["n_samples"] == 7
    assert upload(client, text, header="true").json()["n_samples"] == 6


def test_a_short_data_frame_without_names_does_not_gain_a_row(client):
    text = "0,1,2\n5.1,3.5,1.4\n"
    assert "`header`" in upload(client, text).json()["detail"]
    assert upload(client, text, header="true").json()["n_samples"] == 1


def test_options_override_what_is_found(client):
    text = "9:9\n9:9\na:b\n1:NA\n-999:NA\n"
    reply = upload(client, text, skip_rows=2, delimiter=":", na_values="-999")
    assert reply.json()["blanks"] == {"a": 1}
    assert reply.json()["kinds"] == {"a": "number", "b": "text"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("\n\n", "no rows"),
        (HEADER, "no rows"),
        (CLEAN[:-12], "Line 5 has 2 cells"),
        (CLEAN.replace("35", "3,5"), "Line 3 has 5 cells"),
        (CLEAN.replace("35,elm", '35,"elm'), "Line 3"),
        (b"a,b\n1,\0\n", "NUL"),
    ],
)
def test_a_broken_file_is_refused(client, text, said):
    reply = upload(client, text)
    assert reply.status_code in (400, 422)
    assert said in reply.json()["detail"]


def test_a_stray_word_is_named_by_row_and_line(client):
    text = 'Title\n\na,b,note\n1,2,"two\nlines"\n\n3,4,x\n5,oops,x\n'
    reply = client.post("/knn/fit", files={"data": ("t.csv", text)})
    assert reply.status_code == 422
    assert 'row 2 (line 8) is "oops"' in reply.json()["detail"]


@pytest.mark.parametrize("cells", [["5 kg", "6 kg", "7 kg"], ["1,5", "2,5", "3,5"]])
def test_amounts_never_pass_for_text(client, cells):
    text = "a;b;c\n" + "".join(f"1.5;2.5;{cell}\n" for cell in cells)
    reply = client.post("/knn/fit", files={"data": ("t.csv", text)})
    assert reply.json()["code"] == "not_a_number"


@pytest.mark.parametrize(("late", "value"), [("1.6", 1.6), ('"1,600"', 1600), ("NA", None)])
def test_a_late_cell_is_read_like_an_early_one(client, late, value):
    rows = [[n, n % 7] for n in range(1000)]
    text = "a,b\n" + "".join(f"{a},{b}\n" for a, b in rows) + f"5,{late}\n6,1\n"
    assert_read_as(client, upload(client, text), [*rows, [5, value], [6, 1]], ["a", "b"])


def test_a_repeated_header_of_years_is_left_out(client):
    rows = [[f"c{n}", n % 7, n % 5] for n in range(300)]
    part = "land,2019,2020\n" + "".join(f"{land},{a},{b}\n" for land, a, b in rows)
    assert_read_as(client, upload(client, 2 * part), 2 * rows, ["land", 2019, 2020])


@pytest.mark.parametrize(
    "ids",
    [
        [str(n).zfill(3) for n in range(400, 0, -1)],
        ["1.10", "1.1", "2.0"],
        ["1234567890123456789", "1234567890123456788", "5"],
        ["DE", "NA", "FR"],
    ],
)
def test_ids_come_back_as_written(client, ids):
    text = "key,a\n" + "".join(f"{key},{row}\n" for row, key in enumerate(ids))
    form = {"ids": "key", "n_clusters": 1}
    assert (
        client.post("/kmeans/fit", files={"data": ("t.csv", text)}, data=form).json()["ids"] == ids
    )


@pytest.mark.parametrize("late", ["c1500", "c7", " c7", "", '""'])
def test_a_late_id_may_repeat_an_early_one_or_be_blank(client, late):
    rows = [[f"c{n}", n % 7] for n in range(1500)]
    text = "key,a\n" + "".join(f"{key},{a}\n" for key, a in rows) + f"{late},5\n"
    assert_read_as(client, upload(client, text), [*rows, [late.strip(' "'), 5]], ["key", "a"])


@settings(max_examples=20)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(-1e12, 1e12).map(lambda number: number + 0.0),
            st.text('xyz,;"\n|é', max_size=6).map(lambda word: f"w{word}w"),
            st.integers(-(10**9), 10**9),
        ),
        min_size=3,
        max_size=8,
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(client, rows, delimiter, quoting):
    rows, text = [(0.5, "w", 1), *rows], io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(["abc", *rows])
    assert_read_as(client, upload(client, text.getvalue()), rows, ["a", "b", "c"])


def test_a_leading_zero_after_the_only_comma_asks_for_the_decimal_mark(client):
    text = "1,5\n2,05\n3,25\n"
    assert "`decimal`" in upload(client, text).json()["detail"]
    assert_read_as(client, upload(client, text, decimal=","), [[1.5], [2.05], [3.25]])


def test_a_stored_dataset_keeps_ids_with_a_point_as_written(client):
    dataset = upload(client, "item_id,size\n1.1,3\n1.10,4\n2.20,9\n").json()["dataset_id"]
    fit = client.post("/kmeans/fit", json={"data": dataset, "ids": "item_id", "n_clusters": 2})
    assert fit.json()["ids"] == ["1.1", "1.10", "2.20"]


@pytest.mark.parametrize("early", [[], ["401.9", "486.2"] * 150, ["401.9", "486.20"] * 150])
def test_classes_that_differ_only_in_spelling_stay_apart(client, early):
    classes = [*early, "250.1", "250.10", "401.9"]
    text = "a,code\n" + "".join(f"{row},{code}\n" for row, code in enumerate(classes))
    fields = {"target": "code", "task": "classification", "n_neighbors": 1}
    query = [[row] for row in range(len(classes))]
    dataset = upload(client, text).json()["dataset_id"]
    stored = client.post("/knn/predict", json={"data": dataset, "query": query, **fields})
    sent = client.post(
        "/knn/predict", files={"data": ("t.csv", text)}, data={"query": str(query), **fields}
    )
    assert stored.json()["predictions"] == sent.json()["predictions"] == classes


def test_amounts_that_are_spelt_in_two_ways_are_still_amounts(client):
    files = {"data": ("t.csv", "a,price\n1,2.5\n2,2.50\n3,4.25\n")}
    form = {"target": "price", "query": "[[3]]", "n_neighbors": 1}
    assert client.post("/knn/predict", files=files, data=form).json()["predictions"] == [4.25]


def test_a_row_of_blanks_keeps_its_place_in_a_query(client):
    def predictions(name, query, training="a,b,kind\n0,0,low\n,,\n9,9,high\n"):
        form = {"target": "kind", "n_neighbors": 1, "missing": "drop"}
        files = {"data": ("t.csv", training), "query": (name, query)}
        return client.post("/knn/predict", files=files, data=form).json()["predictions"]

    assert predictions("q.csv", "a,b\n0,0\n,\n9,9\n") == ["low", None, "high"]
    assert predictions("q.csv", "a,b\n,\n0,0\n\n9,9\n,\n,\n") == [None, "low", "high"]
    assert predictions("q.csv", ",\n0,0\n9,9\n") == [None, "low", "high"]
    assert predictions("q.csv", "a\n0\n\n9\n\n", "a,kind\n0,low\n9,high\n") == ["low", None, "high"]
    sheet = xlsx(Query=[["a", "b"], [0, 0], [], [9, 9]])
    assert predictions("q.xlsx", sheet) == ["low", None, "high"]
