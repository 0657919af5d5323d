"""Small inputs on which tree tools go wrong, with the right result in every back end."""

import math
import pickle
import re
import subprocess
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.backends import (
    BACK_ENDS,
    PROGRAMS,
    STRICT,
    THOROUGH,
    assert_agrees,
    balanced,
    chain,
    load_python,
)
from tests.support import need_tool

NAN, INF = math.nan, math.inf
TEXTS = ["a,b", "it's", '"', "\\", "two\nlines", "*/", "??/", "é", "{{x}}", "</script>", "${x}",
         "cr\r\n", '"""', "/*", "%s", "\u202e", "😀", "--", "\xa9c"]  # fmt: skip
NAMES = ['a"b', "a b", "a-b", "class", "int", "1x", "纹理", "linux", "constructor", "__proto__",
         "record", "true", "prediction", "back`tick", "two\nlines", "end\\"]  # fmt: skip


def id3(columns, labels, **options):
    return treecomp.train(columns, list(labels), algorithm="id3", **options)


def learned(columns, labels, scored=None, expected=None):
    """A model, the columns to score, and their right labels: by default the training rows'."""
    return id3(columns, labels), scored or columns, list(expected or labels)


def on_the_cut():
    model = id3({"x": [1.0, 2.0]}, "ab")
    cut = model.forest.tree.cut[0]
    return model, {"x": [math.nextafter(cut, -INF), cut, math.nextafter(cut, INF)]}, list("aab")


def text_in_names():
    """Each row differs from the last in one column, so the tree needs them all."""
    rows = range(len(NAMES) + 1)
    columns = {name: ["yn"[row != place] for row in rows] for place, name in enumerate(NAMES)}
    return learned(columns, [f"c{row}" for row in rows])


def width():
    column = {"c": [f"v{index}" for index in range(10_000)]}
    labels = [index % 7 for index in range(10_000)]
    return id3(column, labels, categorical=["c"]), column, labels


def depth(otherwise):
    return chain(2000, otherwise), {"x": [0.0, 1.0, 1999.0, 2000.0]}, list("abba")


XOR = {"p": ["0", "0", "1", "1"], "q": ["0", "1", "0", "1"]}
CONTRADICTIONS = {"c": list("rrrg"), "d": list("ssss")}
GAPPY = {"x": [1, 2, NAN, 9, 10]}
CASES = {
    "zero gain": lambda: learned(XOR, "abba"),
    "contradictions": lambda: learned(CONTRADICTIONS, "aabb", expected="aaab"),
    "one class": lambda: learned({"x": [1.0, 2.0]}, "aa"),
    "on the cut": on_the_cut,
    "float width": lambda: learned({"x": [20180131, 20180132]}, "ab"),
    "small numbers": lambda: learned({"x": [1e-7, 9e-7]}, "ab"),
    "infinities": lambda: learned({"x": [-INF, 0.0, INF]}, "abc"),
    "missing goes low": lambda: learned(GAPPY, "aaabb"),
    "missing goes high": lambda: learned(GAPPY, "aabbb"),
    "missing is not code 0": lambda: learned({"c": [0, 1, 1, 1]}, "abbb", {"c": [None, 0]}, "ba"),
    "unseen": lambda: learned({"c": list("rrg")}, "aab", {"c": ["blue", "g"]}, "ab"),
    "text in values": lambda: (
        id3({"c": TEXTS}, TEXTS, categorical=["c"]),
        {"c": TEXTS},
        TEXTS,
    ),
    "text in names": text_in_names,
    "labels": lambda: learned({"c": list("rgb")}, [10, 30, 20]),
    "same answer": lambda: learned({"c": list("rrrggg")}, "aaaaab", expected="aaaaaa"),
    "depth, missing first": lambda: depth(otherwise=0),
    "depth, missing last": lambda: depth(otherwise=1),
    "width": width,
}


@cache
def case(name):
    return CASES[name]()


def records_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize("name", CASES)
def test_the_reference_walk_the_batch_predictor_and_generated_python_are_right(name):
    model, columns, expected = case(name)
    records, predict = records_of(columns), load_python(model)["predict"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", treecomp.UnseenWarning)
        assert typed(model.predict(columns).tolist()) == typed(expected)
    assert typed(map(predict, records)) == typed(expected)
    step = 1 + len(records) // 50  # the reference walk tries a wide node's branches in turn
    assert typed(map(model.predict_one, records[::step])) == typed(expected[::step])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_generated_code_agrees_with_them(name, back_end, tmp_path):
    model, columns, _ = case(name)
    is_large = model.n_leaves > 1000
    sample = 300 if is_large and back_end != "python" else None
    proba = not is_large and (name, back_end) != ("text in values", "spark")  # no ${x} in a name
    assert_agrees(model, back_end, tmp_path, columns, sample=sample, proba=proba)


def test_a_contradiction_has_its_share_as_probability():
    model, record = case("contradictions")[0], {"c": "r", "d": "s"}
    assert model.predict_proba([record]).tolist() == [[2 / 3, 1 / 3]]
    assert load_python(model, proba=True)["predict_proba"](record) == [2 / 3, 1 / 3]


def test_one_class_is_a_single_leaf():
    assert case("one class")[0].n_leaves == 1


def test_a_small_cut_reads_back_to_the_same_bits():
    model = case("small numbers")[0]
    for language in ("python", "c", "javascript", "sql"):
        printed = re.search(r'x"? (?:<=|>) ([\d.e-]+)', model.emit(language))[1]
        assert float(printed) == model.forest.tree.cut[0]


@pytest.mark.parametrize(
    "column", [[1, 2, NAN, 9, 10], ["r", "r", None, "g", "g"], [0, 0, None, 1, 1]]
)
@pytest.mark.parametrize("labels", ["aaabb", "aabbb", "aacbb"])
def test_every_kind_of_missing_gets_one_answer(column, labels):
    model = id3({"x": column}, labels)
    kinds, predict = (
        [None, NAN, np.float32("nan"), pd.NA, pd.NaT, ""],
        load_python(model)["predict"],
    )
    assert {model.predict_one({"x": kind}) for kind in kinds} == {labels[2]}
    assert {predict({"x": kind}) for kind in kinds} == {labels[2]}
    assert set(model.predict(pd.DataFrame({"x": pd.Series(kinds, dtype=object)}))) == {labels[2]}


def test_batch_scoring_reports_what_is_unseen():
    with pytest.warns(treecomp.UnseenWarning, match='"c".*blue'):
        assert case("unseen")[0].predict({"c": ["blue"]}).tolist() == ["a"]


@pytest.mark.parametrize("categories", [["g", "r"], ["r", "g"], ["r"]])
def test_a_frames_own_codes_do_not_matter(categories):
    model = id3({"c": ["r", "g"]}, "ab")
    frame = pd.DataFrame({"c": pd.Categorical(["r"], categories)})
    assert model.predict(frame).tolist() == ["a"]
    assert model.predict_one(frame.iloc[0]) == "a"
    assert load_python(model)["predict"](frame.iloc[0]) == "a"


def test_columns_are_bound_by_name():
    model, predict = case("zero gain")[0], load_python(case("zero gain")[0])["predict"]
    swapped = {"extra": [5, 6, 7, 8], "q": XOR["q"], "p": XOR["p"]}
    assert model.predict(swapped).tolist() == list("abba")
    for score in (model.predict_one, predict):
        assert [score(record) for record in records_of(swapped)] == list("abba")
        with pytest.raises((treecomp.TreecompError, KeyError), match="q"):
            score({"p": "0"})
    with pytest.raises(treecomp.TreecompError, match='"q"'):
        model.predict({"p": XOR["p"]})


def test_label_code_merges_what_probability_code_keeps():
    model = case("same answer")[0]
    assert model.emit("python").count("return") == 1
    for language in ("c", "javascript", "sql"):
        evidence = re.findall(r"rules? \d+.*: .* rows", model.emit(language))
        assert evidence == ["rules 1 to 2: 5 of 6 rows"]  # which go by probability
    shares = load_python(model, proba=True)["predict_proba"]
    assert (shares({"c": "r"}), shares({"c": "g"})) == ([1, 0], [2 / 3, 1 / 3])


def test_a_deep_chain_saves_loads_and_pickles(tmp_path):
    model, columns, expected = case("depth, missing first")
    model.save(tmp_path / "chain.json")
    for copy in (treecomp.load(tmp_path / "chain.json"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(columns).tolist() == expected
        assert copy.emit("python") == model.emit("python")


@cache
def large():
    return balanced(50_001, n_columns=300, n_classes=300)


def record_for(model, leaf):
    """Each cut lies within the one above it, so the lowest on a column decides its value."""
    tree, record = model.forest.tree, {}
    while leaf:
        split = tree.parent[leaf]
        side = -INF if leaf == tree.child_start[split] else INF
        record.setdefault(f"x{tree.feature[split]}", math.nextafter(tree.cut[split], side))
        leaf = split
    return dict.fromkeys(model.features, 0.5) | record


# SQL has no narrow integers, and some engines take long to plan a query of this size.
@pytest.mark.parametrize("back_end", BACK_ENDS if THOROUGH else [*PROGRAMS, "postgres"])
def test_the_last_node_column_and_class_are_reached(back_end, tmp_path):
    model = large()
    tree = model.forest.tree
    leaves = np.flatnonzero(tree.feature < 0)
    last_column = leaves[tree.feature[tree.parent[leaves]] == 299][-1]
    ends = [leaves[-1], last_column, leaves[tree.label[leaves] == 299][-1]]
    records = [record_for(model, leaf) for leaf in ends]
    assert tree.n_nodes > 100_000
    assert [model.predict_one(record) for record in records] == tree.label[ends].tolist()
    assert model.predict(records).tolist() == tree.label[ends].tolist()
    assert_agrees(model, back_end, tmp_path, records, sample=100)


@pytest.mark.parametrize("suffix", [".c", ".h"])
def test_two_models_link_into_one_program(suffix, tmp_path):
    for prefix, labels in (("up", "ab"), ("down", "ba")):
        id3({"x": [1.0, 2.0]}, labels).write(tmp_path / f"{prefix}_tree{suffix}", prefix=prefix)
    includes = '#include "up_tree.h"\n#include "down_tree.h"\n' * 2
    (tmp_path / "other.c").write_text(f"{includes}int other(void) {{ return UP_B; }}\n")
    (tmp_path / "main.c").write_text(
        f"""{includes}#include <stdio.h>
        int main(void) {{
            const up_input low = {{1.0}};
            const down_input same = {{1.0}};
            printf("%s%s", up_class_name(up_predict(&low)), down_class_name(down_predict(&same)));
            return 0;
        }}\n"""
    )
    sources = sorted(tmp_path.glob("*.c"))
    subprocess.check_call([need_tool("cc"), "-std=c99", *STRICT.split(), *sources], cwd=tmp_path)
    assert subprocess.check_output([tmp_path / "a.out"]) == b"ab"
