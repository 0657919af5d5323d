"""Each layout that C has for a forest gives the model's answers, for a record and in a batch."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.backends import STRICT, assert_agrees, balanced, lone_model
from tests.support import CUTS, FEATURES, calibrated_model, need_tool, random_model
from treecomp.core.build import Node, starts_of
from treecomp.features import Feature
from treecomp.model import Model
from treecomp.tree import LEAF, NO_LABEL, Combine

ODD = {
    "features": (
        *FEATURES,
        Feature("gap", missing_range=(-0.1, 0.1), fill=2.5),
        Feature("region", "categorical", ("EU", "NA", "SA"), missing_as=1),
    ),
    "cuts": (*CUTS, -np.inf),
}
SANITIZED = f"gcc -std=c99 -fsanitize=address,undefined -fno-sanitize-recover=all {STRICT}"


def summed(models, n_scores=1, origin=""):
    """The trees of lone models, each adding random amounts to one of the scores."""
    rng, trees = np.random.default_rng(0), []
    for index, tree in enumerate(model.forest.tree for model in models):
        held = {
            "value_start": starts_of(tree.feature == LEAF),
            "outputs": np.full(tree.n_leaves, index % n_scores, np.int32),
            "values": rng.normal(size=tree.n_leaves).round(2),
        }
        trees.append(replace(tree, label=np.full_like(tree.label, NO_LABEL), **held))
    classes = tuple(f"c{n}" for n in range(n_scores)) if n_scores > 1 else None
    combine = Combine((0.5,) * n_scores)
    forest = replace(models[0].forest, trees=tuple(trees), classes=classes, combine=combine)
    return Model(replace(forest, origin=origin))


def many_branches(count):
    nodes = [Node(0, children=list(range(1, count + 1)))]
    nodes += [Node(members=[code], label=0) for code in range(count)]
    return lone_model(nodes, [Feature("c", "categorical", tuple(range(count)))], "ab")


TABLE = {"layout": "table", "proba": True}
LAYOUTS = {
    "ifs, and a sweep": (lambda: random_model(1, n_trees=12, **ODD), {"unknown": "error"}, "s"),
    "masks of a byte": (lambda: random_model(2, n_trees=66, depth=1, **ODD), TABLE, "ms"),
    "masks of a word": (lambda: calibrated_model(3, n_trees=19, **ODD), TABLE, "ms"),
    "masks of half a word": (lambda: summed([balanced(31)] * 33, 3), {}, "ms"),
    "a full byte of leaves": (lambda: summed([balanced(256), balanced(1)] * 4), {}, "ns"),
    "steps": (lambda: summed([balanced(3)] * 129 + [balanced(300)], 2), {}, "n"),
    "steps by category": (lambda: random_model(5, n_trees=9, depth=9, **ODD), TABLE, "ns"),
    "too wide for routes": (lambda: summed([many_branches(300)] * 2), {"layout": "table"}, "c"),
}
MARKS = {"m": "_allowed[]", "s": "_split_masks[]", "n": "_nodes[] = {\n    {", "c": "_splits[]"}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_right(name, tmp_path):
    need_tool("gcc")
    make, options, marks = LAYOUTS[name]
    assert_agrees(make(), "c", tmp_path, toolchain=SANITIZED, sample=600, **options)
    text = (tmp_path / "model.c").read_text()
    assert {letter for letter, mark in MARKS.items() if mark in text} == set(marks)


@pytest.mark.parametrize("compiler", ["gcc -O3 -march=native", "clang++ -x c++ -O2"])
def test_optimised_builds_are_clean_and_right(compiler, tmp_path):
    need_tool(compiler.split()[0])
    for name in ("masks of a word", "steps by category")["clang" in compiler :]:
        make, options, _ = LAYOUTS[name]
        assert_agrees(
            make(), "c", tmp_path, toolchain=f"{compiler} {STRICT}", sample=500, **options
        )


def test_a_boosted_forest_stays_a_scorecard():
    model = summed([balanced(20)] * 40, 3, origin="boosted")
    assert re.search(
        r"\n +if x\d (<=|>) [\d.]+:\n +score_c2 -= \d\.\d\d?  # 1 row\n", model.emit("python")
    )
    assert re.search(r"\n +return -?\d\.\d\d?; /\* 1 row \*/\n", model.emit("c"))
    assert "model_tree_0" not in summed([balanced(20)] * 40, 3).emit("c")


def test_python_adds_a_long_forest_up_in_expressions(tmp_path):
    trees = [random_model(seed, **ODD) for seed in range(60)]
    model = summed([*trees, *trees[:50]], 2)
    assert "+ (  # Tree 109" in model.emit("python")
    assert_agrees(model, "python", tmp_path, sample=300)
