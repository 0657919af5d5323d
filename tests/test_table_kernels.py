"""The kernels that read raw memory, against Python's own reading of the same cells."""

import ctypes
import math
import mmap
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treecomp.features import is_missing
from treecomp.tables.cells.containers import Text
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.dict_rows import record_columns
from treecomp.tables.cells.distinct import KernelLoad, Lexicon, distinct
from treecomp.tables.cells.numerals import typed_number
from treecomp.tables.gather import python_cells


@pytest.fixture(autouse=True, scope="module")
def kernels_at_any_size():
    KernelLoad.cells_to_spare = -1


# Words that differ in one byte, at every place and length that the keys treat apart.
NEAR = st.builds(
    lambda a, b, c: "a" * a + b + "a" * c,
    st.integers(0, 20),
    st.sampled_from("ab\0é"),
    st.integers(0, 20),
)
TYPES = st.sampled_from([pa.string(), pa.large_string(), pa.string_view()])


@given(st.lists(st.none() | NEAR | st.text(max_size=3), min_size=1), TYPES, st.integers(0, 9))
def test_each_cell_is_found_among_the_words(cells, kind, skipped):
    cells = cells * 300
    array = pa.array(cells, kind)
    lexicon, indices = Lexicon.of(["a", ""]).index_text(Text([array[skipped:270], array[270:]]))
    words = lexicon.words()
    assert len(set(words)) == len(words)
    assert [words[index] for index in indices] == [cell or "" for cell in cells[skipped:]]


@pytest.mark.parametrize("dtype", ["i1", ">i4", "f4", "u8", "U9", "O"])
@pytest.mark.parametrize("step", [1, 3, -2])
def test_arrays_of_any_type_and_stride(dtype, step):
    cells = np.random.default_rng(0).integers(0, 700, 3000).astype(dtype)[::step]
    values, indices = distinct(cells)
    assert [values[index] for index in indices] == cells.tolist()


@given(st.lists(st.floats(allow_infinity=False).map(repr) | st.integers(-(10**20), 10**20).map(str)
                | st.decimals(-1e9, 1e9, places=6).map(str), min_size=1), TYPES)  # fmt: skip
def test_numerals_are_rounded_as_python_rounds_them(cells, kind):
    numbers = plain_numbers(Text([pa.array(cells * 40, kind)]), ".", zero_padded=True)
    assert list(map(repr, numbers[: len(cells)].tolist())) == [repr(float(each)) for each in cells]


def test_the_quick_reading_of_any_cell_is_the_careful_one():
    rng, n_read = np.random.default_rng(0), 0
    for _ in range(3000):
        cell, mark = (
            "".join(rng.choice(list("0019 .,-+e?NnAa/:"), rng.integers(5))),
            rng.choice([".", ","]),
        )
        quick = plain_numbers(Text([pa.array([cell] * 40)]), mark, zero_padded=True)
        if quick is not None:
            n_read += 1
            assert repr(float(quick[-1])) == repr(typed_number(cell, mark)), cell
    assert n_read > 500


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("cells", [["1"] + [""] * 40, ["1234567890123", "12", "3"] * 20, [""] * 40])
def test_no_byte_outside_a_buffer_is_read(cells):
    """A read past either end would touch a locked page, and crash."""
    size, content = mmap.PAGESIZE, "".join(cells).encode()
    pages = mmap.mmap(-1, 3 * size)
    address = pa.py_buffer(pages).address
    for page in (address, address + 2 * size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), size, 0) == 0
    for start in (size, 2 * size - len(content)):
        pages[start : start + len(content)] = content
        buffers = [
            None,
            pa.array(cells).buffers()[1],
            pa.py_buffer(pages).slice(start, len(content)),
        ]
        text = Text([pa.Array.from_buffers(pa.string(), len(cells), buffers)])
        values, indices = distinct(text)
        assert [values[index] for index in indices] == cells
        numbers = plain_numbers(text, ".", zero_padded=True)
        np.testing.assert_array_equal(numbers, [float(cell or "nan") for cell in cells])


CELLS = [
    st.floats(),
    st.integers(-(2**53) + 1, 2**53 - 1),
    st.integers(-(2**70), 2**70),
    st.booleans(),
    st.text(max_size=200),
    st.sampled_from([None, math.nan, "\ud800", np.float32(2), (1,)]),
]


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=2).flatmap(
    lambda kinds: st.lists(st.dictionaries(st.sampled_from("ab"), st.one_of(kinds)), min_size=1)
))  # fmt: skip
def test_dicts_become_columns_with_the_same_cells(rows):
    def meant(cells):
        return [None if is_missing(cell) else cell for cell in cells]

    rows = rows * 20
    for key, column in zip("ab", record_columns(rows, ["a", "b"]), strict=True):
        assert meant(python_cells(column)) == meant(row.get(key) for row in rows)
    assert record_columns([*rows, [1, 2]], ["a", "b"]) is None
