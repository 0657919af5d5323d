"""The kernels that read raw memory, against Python's own reading of the same cells."""

import contextlib
import ctypes
import gc
import math
import mmap
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_model
from treecomp import TreecompError
from treecomp.features import Feature
from treecomp.tables.binding import Binder, Unseen, read_columns
from treecomp.tables.cells.containers import Text
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.distinct import KernelLoad, Lexicon, distinct
from treecomp.tables.cells.numerals import typed_number
from treecomp.tables.python_rows import RowReader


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


FEATURES = (
    Feature("x"),
    Feature("word", "categorical", ("1", "NA", "red"), missing_as=1),
    Feature("size", "categorical", (-1, 2, 2.5)),
)
FOREST = random_model(0, features=FEATURES).forest
USUAL = {
    "x": st.floats()
    | st.integers(-(2**70), 2**70)
    | st.floats().map(str)
    | st.sampled_from([None, True, -1, "-1", "NA"]),
    "word": st.sampled_from(["1", "NA", "red", 1, None, math.nan]),
    "size": st.sampled_from([-1, 2.0, 2.5, "2", None, math.nan]),
}
ODD = st.text("01.e-+ \0", max_size=4) | st.sampled_from(
    ["+nan", " RED", "1_0", "\ud800", 7, 10**400, np.float32(2), np.str_("2"), pd.NA]
)


def read_rows(rows):
    return RowReader(Binder(FOREST, range(3))).read(rows)


@given(
    st.lists(st.fixed_dictionaries({}, optional=USUAL), min_size=1),
    st.dictionaries(st.sampled_from(list(USUAL)), ODD),
)
def test_dicts_are_read_as_their_cells_are_one_by_one(rows, odd):
    rows = [dict.fromkeys(USUAL), *rows * 20, odd]
    try:
        expected = [
            [
                (each.code if each.is_categorical else each.number)(row.get(each.name))
                for row in rows
            ]
            for each in FEATURES
        ]
    except TreecompError:
        with pytest.raises(TreecompError, match=f'row {len(rows):,}: column "x"'):
            read_rows(rows)
        return
    cells, _, unseen = read_rows(rows)
    np.testing.assert_array_equal(cells.T, expected)
    assert list(unseen) == [at for at in (1, 2) if FEATURES[at].unseen_code in expected[at]]


def test_the_kernel_leaves_odd_rows_and_keeps_no_object():
    row = {"x": 1.5 + len(FEATURES), "word": "".join("red"), "size": [2]}
    rows, held = [row] * 50, [row, *row.values()]
    before = list(map(sys.getrefcount, held))
    assert read_rows([*rows, [1, 2, 3]]) is None
    assert read_rows([*rows, defaultdict(int)]) is None
    with contextlib.suppress(TreecompError):
        read_rows(rows)
    gc.collect()
    assert list(map(sys.getrefcount, held)) == before


@pytest.mark.parametrize(
    "types", [("f8", "str", "f8"), ("f4", "category", "category"), ("Float64", "O", "Float64")]
)
def test_a_small_frame_is_read_as_a_large_one(types):
    cells = {
        "size": [2.5, -1] * 20,
        "word": ["red", None, " RED", "blue"] * 10,
        "x": [0.1, -1] * 20,
        "id": 7,
    }
    frame = pd.DataFrame(cells).astype(dict(zip(USUAL, types, strict=True)))
    expected = read_columns(FOREST, frame, range(3))
    np.testing.assert_array_equal(read_rows(frame)[0].T, list(expected.values()))
    assert read_rows(frame)[2][1] == Unseen(10, "blue", "row 4")
    assert read_rows(frame.assign(word=pd.Timedelta(1))) is None
