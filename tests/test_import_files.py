"""Model files read with neither library, whole and damaged."""

import gzip
import json
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

import treecomp
from tests.fuzz.readers import READERS, SEEDS, exercise, mutated, seeds
from tests.support import run
from treecomp import TreecompError

XGBOOST = (SEEDS / "xgboost-two-classes.json").read_text(encoding="utf-8")
LIGHTGBM = (SEEDS / "lightgbm-three-classes.txt").read_text(encoding="utf-8")


def converted(text, tmp_path):
    (tmp_path / "model").write_bytes(text.encode())
    return treecomp.convert(tmp_path / "model")


def xgboost_with(where, **changes):
    document = json.loads(XGBOOST)
    learner = document["learner"]
    model = learner["gradient_booster"]["model"]
    parts = {"tree": model["trees"][0], "model": model, "learner": learner}
    (parts | learner)[where].update(changes)
    return json.dumps(document)


def lightgbm_with(**changes):
    lines = LIGHTGBM.split("\n")
    for key, value in changes.items():
        lines[[line.partition("=")[0] for line in lines].index(key)] = f"{key}={value}"
    return "\n".join(lines)


@pytest.mark.parametrize("name", ["xgboost-two-classes.json", "lightgbm-three-classes.txt"])
def test_the_command_needs_neither_library_nor_numba(name, tmp_path):
    code = (
        "import sys\n"
        "for name in 'xgboost', 'lightgbm', 'sklearn', 'numba', 'pyarrow':\n"
        "    sys.modules[name] = None\n"
        "import treecomp.__main__"
    )
    arguments = ["convert", SEEDS / name, "-o", tmp_path / "model.py"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert '"red"' in (tmp_path / "model.py").read_text(encoding="utf-8")


@pytest.mark.parametrize("text", [XGBOOST, LIGHTGBM], ids=["xgboost", "lightgbm"])
def test_windows_line_ends_and_a_byte_order_mark(text, tmp_path):
    saved = "\ufeff" + text.replace("\n", "\r\n")
    assert converted(saved, tmp_path).emit() == converted(text, tmp_path).emit()


@pytest.mark.parametrize("text", [XGBOOST, LIGHTGBM], ids=["xgboost", "lightgbm"])
def test_a_file_cut_short_is_refused(text, tmp_path):
    end = len(text.partition("end of trees")[0])  # what follows is optional, but not in part
    for length in [*range(0, end, 7), len(text) - 5, text.find("end of parameters")]:
        with pytest.raises(TreecompError):
            converted(text[:length], tmp_path)


DAMAGED = {
    "a loop to the root": (
        xgboost_with("tree", left_children=[1, 0, 5, -1, -1, -1, -1]),
        "form a tree",
    ),
    "a shared child": (lightgbm_with(left_child="1 1 1"), "form a tree"),
    "a short list": (xgboost_with("tree", split_indices=[0]), "differ in length"),
    "an absent column": (lightgbm_with(split_feature="99 99 99"), "damaged"),
    "a false count of leaves": (lightgbm_with(num_leaves=10**12), "number of leaves"),
    "a false count of trees": (
        xgboost_with("model", gbtree_model_param={"num_trees": 10**12}),
        "number of trees",
    ),
    "a false count of classes": (lightgbm_with(num_tree_per_iteration=10**12), "whole iterations"),
    "a false count of columns": (
        xgboost_with("learner_model_param", num_feature=10**12),
        "more than",
    ),
    "a false count of categories": (
        xgboost_with("tree", categories_sizes=[10**12]),
        "fewer categories",
    ),
    "an absent output": (xgboost_with("model", tree_info=[0, 7]), "output that the model"),
    "a leaf that is not a number": (lightgbm_with(leaf_value="nan 0 0 0"), "not finite"),
    "a repeated name": (lightgbm_with(feature_names="a a a"), "repeated"),
    "endless nesting": ('{"learner":' + "[" * 100_000, "damaged"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_damage_is_named(case, tmp_path):
    text, words = DAMAGED[case]
    with pytest.raises(TreecompError, match=words):
        converted(text, tmp_path)


def test_a_lightgbm_file_of_2018_has_no_line_for_the_end_of_its_trees(tmp_path):
    trees, _, rest = LIGHTGBM.partition("end of trees")
    old = f"{trees}\nfeature importances:\nsize=1\n\n{rest[rest.index('pandas_categorical') :]}"
    assert converted(old, tmp_path).emit() == converted(LIGHTGBM, tmp_path).emit()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"CBM1\x90\x1f\x00\x00\x0c\xff", "CatBoost model; .* format="),
        (b'{\n  "features_info":\n {', "CatBoost model"),
        (pickle.dumps([1]), r"pickle.*treecomp\.convert\(model\)"),
        (b"booster[0]:\n0:[f2<2.45] yes=1,no=2,missing=1\n", "text dump .*save_model"),
        (b'[\n  { "nodeid": 0, "depth": 0', "text dump .*save_model"),
        (b'{"name": "tree", "version": "v4"', "dump of a LightGBM .*save_model"),
        (b"binf\x00\x00\x00?", "old binary format"),
        (b"|--- petal <= 2.45\n", "drawing"),
        (b"version https://git-lfs", "git lfs pull"),
        (gzip.compress(b"tree"), "compressed"),
    ],
    ids=lambda each: each[:12] if isinstance(each, str) else "",
)
def test_a_file_that_cannot_be_imported_is_called_what_it_is(content, words, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(TreecompError, match=words):
        treecomp.convert(tmp_path / "model")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LIGHTGBM.encode(), "a LightGBM model; `treecomp convert`"),
        (b"CBM1\xff", "a CatBoost model"),
    ],
    ids=["lightgbm", "catboost"],
)
def test_compile_says_what_another_librarys_file_is(content, words, tmp_path):
    (tmp_path / "model.txt").write_bytes(content)
    result = run("compile", tmp_path / "model.txt", "-o", tmp_path / "model.py")
    assert result.exit_code == 2
    assert words in result.stderr


def test_ubjson_without_xgboost_says_what_to_do(tmp_path, monkeypatch):
    (tmp_path / "model.ubj").write_bytes(b"{L\0\0\0\0\0\0\0\x07learner{")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(TreecompError, match=r"UBJSON.*pip install xgboost"):
        treecomp.convert(tmp_path / "model.ubj")


def chain(depth):
    """A LightGBM file whose one tree counts up to `depth`."""
    lists = {
        "split_feature": [0] * depth,
        "threshold": range(1, depth + 1),
        "decision_type": [0] * depth,
        "left_child": [~leaf for leaf in range(depth)],
        "right_child": [*range(1, depth), ~depth],
        "leaf_value": range(1, depth + 2),
    }
    lines = [f"{name}={' '.join(map(str, values))}" for name, values in lists.items()]
    header = [
        "num_tree_per_iteration=1",
        "max_feature_idx=0",
        "feature_names=x",
        "feature_infos=none",
    ]
    return "\n".join(["tree", *header, "Tree=0", f"num_leaves={depth + 1}", *lines, "end of trees"])


def test_a_deep_chain_converts_and_one_past_the_limit_is_refused(tmp_path):
    assert converted(chain(2000), tmp_path).predict([[7], [2000], [9999]]).tolist() == [
        7,
        2000,
        2001,
    ]
    with pytest.raises(TreecompError, match="10,000 levels"):
        converted(chain(10_001), tmp_path)


def test_a_caller_who_has_numpy_raise_on_overflow(tmp_path):
    with np.errstate(all="raise"):
        assert converted(XGBOOST, tmp_path).n_leaves == 8


def test_a_branch_that_nothing_takes_is_dropped(tmp_path):
    model = converted(chain(4).replace("threshold=1 2 3 4", "threshold=2 1 2 4"), tmp_path)
    assert model.n_leaves == 3
    assert model.predict([[1], [2], [3], [5], [None]]).tolist() == [1, 1, 4, 5, 1]


@pytest.mark.parametrize("reader", READERS)
def test_a_changed_file_is_refused_or_scores_as_the_reference_walk(reader, tmp_path):
    rng, files = random.Random(0), seeds(reader)
    accepted = [
        exercise(reader, mutated(rng.choice(files), rng), tmp_path / "m") for _ in range(200)
    ]
    assert any(accepted)
    assert not all(accepted)
