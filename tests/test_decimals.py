"""Numerals become the floats that Python makes of them."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from treecomp.tables.cells.containers import Text
from treecomp.tables.cells.decimals import plain_numbers


def read(cells, mark="."):
    return plain_numbers(Text([pa.array(cells)]), mark, zero_padded=True)


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("longest", [3, 20])
def test_digits_of_any_length_around_the_mark(mark, longest):
    rng = random.Random(longest)

    def digits():
        return "".join(rng.choices(rng.choice(["0123456789", "09"]), k=rng.randint(1, longest)))

    cells = [
        rng.choice(["", "-"]) + digits() + rng.choice(["", ".", "." + digits()])
        for _ in range(20_000)
    ]
    numbers = read([cell.replace(".", mark) for cell in cells], mark)
    assert numbers.tobytes() == np.array(list(map(float, cells))).tobytes()


def test_numerals_on_and_beside_the_middle_of_two_floats():
    rng = np.random.default_rng(0)
    lows = [*rng.uniform(0, 1e4, 5000), *(2.0 ** rng.uniform(51, 59, 5000))]
    middles = [(Decimal(low) + Decimal(np.nextafter(low, np.inf))) / 2 for low in lows]
    cells = [f"{middle:f}"[:size] for middle in middles for size in (18, 19)]
    assert read(cells).tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "cell", [".", "-", "-.", "1..2", "1,5", "1-2", "1:5", "é.5", "1.234567890x", "1e1_0", "inf"]
)
def test_anything_else_is_left_to_the_careful_reading(cell):
    assert read(["1.5", cell]) is None


def test_a_numeral_with_a_byte_changed_is_read_as_python_reads_it_or_not_at_all():
    rng, n_read = random.Random(0), 0
    for _ in range(6000):
        cell = repr(rng.gauss(0, 1) * 10 ** rng.randrange(-6, 18))[: rng.randrange(2, 25)]
        at = rng.randrange(len(cell))
        cell = cell[:at] + rng.choice("\0 +,-./09:Ee_n~é") + cell[at + 1 :]
        if (numbers := read([cell])) is not None:
            n_read += 1
            assert repr(numbers.item()) == repr(float(cell)), cell
    assert n_read > 1000
