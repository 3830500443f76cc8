"""Records to files and back."""

import io
import math
import tracemalloc
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from nearkin.errors import Conflict
from nearkin.store import tensors
from nearkin.store.tensors import Damaged, Reader, Writer


@dataclass(frozen=True)
class Box:
    content: Any

    @cached_property
    def index(self):
        return object()


class Pair(NamedTuple):
    left: int
    box: Box | None


@dataclass(frozen=True)
class Shelf:
    things: tuple[Box | Pair, ...]
    by_name: dict[str, list[Pair]]


def saved(record):
    writer = Writer(record, {"name": "é"})
    content = b"".join(writer)
    assert len(content) == writer.size
    return content


def loaded(content, cls=Box, inner=None):
    return Reader(io.BytesIO(content), len(content)).record(cls, inner)


def again(value):
    return loaded(saved(Box(value))).content


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
trees = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(scalars, inner),
    max_leaves=12,
)
dtypes = (
    npst.boolean_dtypes()
    | npst.integer_dtypes()
    | npst.unsigned_integer_dtypes()
    | npst.floating_dtypes()
    | npst.unicode_string_dtypes()
    | npst.datetime64_dtypes()
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(trees)
def test_plain_values_keep_their_types(value):
    assert repr(again(value)) == repr(value)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(npst.arrays(dtypes, npst.array_shapes(min_dims=0, min_side=0)), st.booleans())
def test_arrays_come_back_contiguous_and_writable(array, transposed):
    array = array.T if transposed else array
    array.flags.writeable = False
    back = again(array)
    np.testing.assert_array_equal(back, array)
    assert back.shape == array.shape
    assert back.dtype.newbyteorder("=") == array.dtype.newbyteorder("=")
    assert back.flags.c_contiguous
    assert back.flags.writeable


def test_the_safetensors_library_reads_the_file():
    wide, strided = np.arange(600_000.0).reshape(3, -1), np.arange(9, dtype=np.int8)[::2]
    read = safetensors.numpy.load(saved(Box([strided, wide.T])))
    np.testing.assert_array_equal(read["0"], strided)
    np.testing.assert_array_equal(read["1"], wide.T)


@pytest.mark.parametrize("kind", [list, tuple, "O", "T"])
def test_long_runs_of_text(kind):
    names = [f"{number:05}é" for number in range(45_000)]
    value = np.array(names, kind) if isinstance(kind, str) else kind(names)
    back = again(value)
    assert list(back) == names
    assert getattr(back, "dtype", type(back)) == getattr(value, "dtype", type(value))


def test_classes_come_from_the_hints():
    shelf = Shelf((Box(math.inf), Pair(1, None)), {"a": [Pair(2, Box(0.5))]})
    assert repr(loaded(saved(shelf), Shelf)) == repr(shelf)


def test_a_class_that_no_hint_names_must_be_passed():
    content = saved(Box(Pair(1, None)))
    assert type(loaded(content, Box, Pair).content) is Pair
    with pytest.raises(TypeError, match="No type hint"):
        loaded(content)


def test_a_later_class_opens_an_earlier_file():
    @dataclass(frozen=True)
    class Renamed:
        content: int
        added: list[int] = field(default_factory=list)

    assert loaded(saved(Box(3)), Renamed) == Renamed(3, [])


def test_a_stored_field_is_never_dropped():
    @dataclass(frozen=True)
    class Renamed:
        contents: int = 0

    with pytest.raises(Conflict, match="unknown field `content` of Box"):
        loaded(saved(Box(3)), Renamed)


def test_a_cached_property_is_not_stored():
    box = Box(1)
    assert box.index
    assert saved(box) == saved(Box(1))


def test_an_array_that_appears_twice_is_stored_once():
    rows = np.zeros(10_000)
    content = saved(Box({"a": rows, "b": [rows]}))
    back = loaded(content).content
    assert len(content) < 1.1 * rows.nbytes
    assert back["a"] is back["b"][0]


def test_every_changed_byte_and_every_cut_is_noticed():
    content = saved(Box([np.arange(3.0), "text"]))
    for at in range(len(content)):
        for bit in (1, 4, 128):
            with pytest.raises(Damaged):
                loaded(content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :])
        with pytest.raises(Damaged):
            loaded(content[:at])


def test_a_later_format_is_not_taken_for_damage(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tensors, "FORMAT", tensors.FORMAT + 1)
        content = saved(Box(1))
    with pytest.raises(Conflict, match="later version") as refusal:
        loaded(content)
    assert not isinstance(refusal.value, Damaged)


def test_saving_and_loading_make_no_second_copy(tmp_path):
    rows, path = np.ones((4000, 1000)).T, tmp_path / "file"
    tracemalloc.start()
    with path.open("wb") as file:
        file.writelines(Writer(Box(rows), {}))
    saving = tracemalloc.get_traced_memory()[1]
    with path.open("rb") as file:
        Reader(file, path.stat().st_size).record(Box)
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert saving < 0.1 * rows.nbytes
    assert loading < 1.1 * rows.nbytes
