"""The batch predictor gives the reference walk's answers, from every form of input."""

import csv
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import treecomp
from tests.support import public_table, public_tables, random_model, random_records
from treecomp import Model, TreecompError, UnseenWarning
from treecomp.core.build import Node, build
from treecomp.features import Feature
from treecomp.scoring.lone import packing
from treecomp.tree import Forest

pytestmark = pytest.mark.filterwarnings("ignore::treecomp.UnseenWarning")

NUMBERS = tuple(Feature(f"x{index}") for index in range(4))
FLAGS = (*NUMBERS[:2], Feature("flag", "categorical", (0, 1)))
CODES = (*FLAGS, Feature("size", "categorical", (2, 3, 9)))


def check(model, data, records):
    answers = [model.forest.answer(model.forest.read(record)) for record in records]
    assert model.predict(data).tolist() == [answer for answer, _ in answers]
    if model.classes:
        assert model.predict_proba(data).tolist() == [shares for _, shares in answers]


@pytest.mark.parametrize("seed", range(24))
def test_random_trees_on_rows_and_frames(seed):
    model = random_model(seed, regress=seed % 3 == 0, depth=2 + seed % 8)
    records = random_records(seed, 300)
    for data in (records, pd.DataFrame(records), pl.DataFrame(records, infer_schema_length=None)):
        check(model, data, records)


@pytest.mark.parametrize("features", [NUMBERS, FLAGS, CODES], ids=["numbers", "flags", "codes"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_random_trees_on_arrays_of_any_layout(features, dtype, seed):
    model = random_model(seed, features=features, depth=8)
    with np.errstate(over="ignore"):
        x = pd.DataFrame(random_records(seed, 1500, features)).to_numpy(dtype)
    x = x[np.argsort(np.isnan(x).any(1), kind="stable")]  # the walk changes at the first NaN
    known = x[(x != 77).all(1)]
    spread = np.repeat(x, 2, axis=1)[::3, ::2]
    complete = known[~np.isnan(known).any(1)]
    for data in (x, np.asfortranarray(known), complete, spread, x[::-5], x[:1], x[:0]):
        check(model, data, [dict(zip(model.features, row, strict=True)) for row in data.tolist()])


@pytest.mark.parametrize("seed", range(8))
def test_chains_of_cuts_on_one_column_are_shortened(seed):
    rng = np.random.default_rng(seed)
    nodes = [Node(feature=2, children=[1, 2]), Node(members=[0]), Node(members=[1])]
    for tip in (1, 2):
        for column in (0, 1):  # one chain hangs from the end of another
            cuts = sorted(rng.integers(0, 30, 40).tolist())
            if seed == 0:  # with branches that no number can take
                rng.shuffle(cuts)
            while cuts:
                side, split = rng.integers(2), nodes[tip]
                split.feature, split.cut = column, cuts.pop(side - 1)
                # A missing number leaves at any depth.
                split.otherwise = side if rng.random() < 0.9 else 1 - side
                split.children, tip = [len(nodes), len(nodes) + 1], len(nodes) + side
                nodes += [Node(rows=rng.integers(9), values={0: len(nodes) + n}) for n in (0, 1)]
    model = Model(Forest(FLAGS, "y", None, (build(nodes)[0],)))
    assert (packing.pack(model.forest).depth < 20) == (seed > 0)
    records = random_records(seed, 1000, FLAGS, cuts=range(-1, 31))
    check(model, records, records)


def test_arrays_in_many_batches_and_threads():
    model = random_model(3, features=CODES, depth=8, cuts=(0.5, 2.5, 7.0))
    x = np.random.default_rng(0).integers(0, 10, (400, 4))
    expected = np.tile([model.predict_one(row) for row in x.tolist()], 1000)
    many = np.tile(x, (1000, 1))
    for data in (many, many.astype(np.float32), pd.DataFrame(many)):
        assert np.array_equal(model.predict(data, threads=3), expected)


def test_splits_on_few_of_many_categories_are_searched(monkeypatch):
    monkeypatch.setattr(packing, "_FREE_SLOTS", 0)
    words = tuple(f"w{index:04}" for index in range(3000))
    groups = [[7, 1500, 2999], [0, 900, 3000], [5]]  # 3000 is the code for missing
    leaves = [Node(members=group, rows=1, values={0: place}) for place, group in enumerate(groups)]
    tree = build([Node(feature=0, otherwise=2, children=[1, 2, 3], rows=3), *leaves])[0]
    model = Model(Forest((Feature("w", "categorical", words),), "y", None, (tree,)))
    assert (packing.pack(model.forest).tables["last"] < 0).any()
    records = [{"w": word} for word in (*words, None, "new")]
    check(model, records, records)


def test_a_missing_range_and_its_fill():
    features = (
        Feature("a", missing_range=(-1.0, 0.0), fill=3.0),
        Feature("b", missing_range=(0.0, 0.1)),
    )
    for seed in range(5):
        model, records = random_model(seed, features=features), random_records(seed, 200, features)
        check(model, pd.DataFrame(records).to_numpy(float), records)


def id3(x, y, **options):
    return treecomp.train({"x": x, "y": list(y)}, algorithm="id3", **options)


@pytest.mark.parametrize(
    ("x", "y", "scored", "expected"),
    [
        ([1, 2], "ab", [math.nextafter(1.5, 0), 1.5, math.nextafter(1.5, 2)], "aab"),
        ([20180131, 20180132], "ab", [20180131, 20180132], "ab"),
        ([1e-7, 9e-7], "ab", [1e-7, 9e-7], "ab"),
        ([-math.inf, 0, math.inf], "abc", [-math.inf, 0, math.inf], "abc"),
        ([1, 2, math.nan, 9, 10], "aaabb", [None, math.nan, pd.NA, ""], "aaaa"),
        ([1, 2, math.nan, 9, 10], "aabbb", [None, math.nan, pd.NA, ""], "bbbb"),
        ([0, 1, 1, 1], "abbb", [None, 0.0, "0", False, True], "baaab"),
        (["r", "r", "g", None], "aabc", [None, math.nan, pd.NA, "", "blue"], "cccca"),
        (["r", "g", "b"], [10, 30, 20], ["b", "r"], [20, 10]),
    ],
)
def test_edges_on_which_tree_tools_go_wrong(x, y, scored, expected):
    assert id3(x, y).predict({"x": scored}).tolist() == list(expected)


@pytest.mark.parametrize("categories", [["g", "r"], ["r", "g"], ["r"]])
def test_a_frames_own_codes_do_not_matter(categories):
    frame = pd.DataFrame({"x": pd.Categorical(["r"], categories)})
    assert id3(["r", "g"], "ab").predict(frame).tolist() == ["a"]


def test_unseen_categories_are_counted_or_refused():
    model, frame = id3(["r", "r", "g"], "aab"), pa.table({"x": ["g", "blue", "teal", None] * 50})
    with pytest.warns(UnseenWarning, match='"x": 100 rows, such as "blue"'):
        model.predict(frame)
    with pytest.raises(TreecompError, match=r'row 2: column "x".*"blue"'):
        model.predict(frame, unknown="error")


def test_columns_are_bound_by_name_and_bad_input_is_named():
    model = treecomp.train({"a": [1.5, 2.5], "b": [3.5, 3.5], "y": ["p", "q"]})
    assert model.predict({"other": [0], "a": [9]}).tolist() == ["q"]
    assert model.predict([]).shape == (0,)
    for data, message in [
        ({"b": [1]}, 'no column "a"'),
        (np.zeros((2, 3)), "array has 3 columns.*model has 2"),
        ({"a": [1, "tall"]}, 'row 2: column "a" holds numbers.*"tall"'),
        ({"a": 1}, "predict_one"),
    ]:
        with pytest.raises(TreecompError, match=message):
            model.predict(data)


def test_a_chain_two_thousand_deep():
    nested = "end"
    for level in reversed(range(2000)):
        nested = {f"c{level}": {"stop": f"at {level}", "go": nested}}
    model = pickle.loads(pickle.dumps(treecomp.from_dict(nested)))
    columns = {
        f"c{level}": ["go", "stop" if level == 1999 else "go", "stop"] for level in range(2000)
    }
    assert model.predict(columns).tolist() == ["end", "at 1999", "at 0"]


def test_the_last_of_many_nodes_columns_classes_and_categories_is_reached():
    words, labels = [f"c{index}" for index in range(70_000)], np.arange(70_000) % 300
    model = id3(words, labels)
    assert np.array_equal(model.predict({"x": pa.array(words)}), labels)
    assert model.predict_proba({"x": words[-200:]}).argmax(1).tolist() == labels[-200:].tolist()
    wide = np.eye(300) * 2.5
    assert treecomp.train(wide, range(300), algorithm="id3").predict(wide).tolist() == [*range(300)]


@pytest.mark.parametrize("name", public_tables())
def test_public_tables(name):
    path, arguments = public_table(name)
    model = treecomp.train(path, algorithm="id3", max_depth=6, **arguments)
    if path.suffix == ".parquet":
        table = pq.read_table(path)
    else:
        table = pa.Table.from_pylist(list(csv.DictReader(path.read_text("utf-8").splitlines())))
    step = table.num_rows // 200 + 1
    expected = [model.predict_one(record) for record in table[::step].to_pylist()]
    assert model.predict(path)[::step].tolist() == expected
