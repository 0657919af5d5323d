"""C with whole-number inputs: exact cuts, sums within their stated bound, and no floats."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import treecomp
from tests.backends import STRICT, assert_agrees, balanced, lone_model, raw_answers, verified, write
from tests.support import FEATURES, calibrated_model, need_module, need_tool, random_model
from treecomp.core.build import Node, build
from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.tree import NO_LABEL, Combine, Forest

SHAPE = {
    "features": (*FEATURES, Feature("gap", missing_range=(-1.5, 0.1), fill=2.5)),
    "cuts": (-1e300, -127.5, -2.5, 0.0, 0.1, 2.45, 126.0, 127.0, np.inf),
}
NUMBERS = {
    "features": (Feature("a"), Feature("b"), Feature("c")),
    "cuts": SHAPE["cuts"],
    "depth": 5,
}
ALL = {"proba": True, "unknown": "error"}
JOBS = {
    "a tree": (lambda: calibrated_model(5, **SHAPE), ALL | {"rule": True, "layout": "ifs"}),
    "a table": (lambda: random_model(5, **SHAPE), ALL | {"rule": True, "layout": "table"}),
    "a number": (lambda: random_model(4, regress=True, **SHAPE), {"unknown": "error"}),
    "two classes": (lambda: random_model(1, n_trees=12, **NUMBERS), {}),
    "softmax": (lambda: random_model(0, n_trees=12, **NUMBERS), {"proba": True}),
    "a forest's table": (lambda: random_model(0, n_trees=4, **SHAPE), ALL | {"layout": "table"}),
    "links": (lambda: calibrated_model(1, n_trees=3, regress=True, **SHAPE), {"unknown": "error"}),
}
SANITIZED = f"gcc -std=c99 -fsanitize=address,undefined -fno-sanitize-recover=all {STRICT}"


@pytest.mark.parametrize(("index", "name"), [*enumerate(JOBS)])
def test_it_is_right_and_has_no_floating_point_code(index, name, tmp_path):
    need_tool("gcc")
    make, options = JOBS[name]
    integers = ("int16", "int8", "int32")[index % 3]
    assert_agrees(make(), "c", tmp_path, toolchain=SANITIZED, integers=integers, **options)
    text = (tmp_path / "model.h").read_text() + (tmp_path / "model.c").read_text()
    code = re.sub(r'/\*.*?\*/|"(\\.|[^"\\\n])*"', "", text, flags=re.DOTALL)
    assert not re.search(r"\b(float|double)\b|\d\.\d", code)


@pytest.mark.parametrize("name", ["a table", "two classes", "softmax"])
def test_it_runs_on_a_simulated_atmega328p(name, tmp_path):
    need_tool("simavr")
    make, options = JOBS[name]
    toolchain = need_tool("avr-gcc")
    assert_agrees(
        make(), "c", tmp_path, toolchain=toolchain, sample=150, integers="int16", **options
    )


def forest_on_readings(n_classes=2):
    ensemble, datasets = need_module("sklearn.ensemble"), need_module("sklearn.datasets")
    x, y = datasets.make_classification(
        1000, 8, n_informative=4, n_classes=n_classes, random_state=0
    )
    x = (1000 * x).round()
    return treecomp.convert(
        ensemble.RandomForestClassifier(10, max_depth=5, random_state=0).fit(x, y)
    ), x


@pytest.mark.parametrize("n_classes", [2, 3])
def test_verify_holds_a_forest_to_its_stated_bound(n_classes, tmp_path):
    model, x = forest_on_readings(n_classes)
    assert_agrees(model, "c", tmp_path, x, integers="int16", proba=True)
    one, bound = re.search(
        r"SCORE_ONE (\d+) /\* within ([\d.e-]+)", (tmp_path / "model.h").read_text()
    ).groups()
    assert float(bound) <= 0.001
    path, beyond = tmp_path / "model.c", round(2.1 * float(bound) * int(one))
    assert "model_twigs[]" in path.read_text()
    path.write_text(path.read_text().replace("out[0] = 0;", f"out[0] = {beyond};"))
    assert not verified(model, path, x).ok


def test_votes_that_equal_the_threshold_are_not_above_it(tmp_path):
    """0.57 * 100 is a little under 57. `verify` would allow either label so near a tie."""
    votes = [Node(0, 0.0, 1, [1, 2]), Node(values={0: 1.0}), Node(values={0: 0.0})]
    tree = build([replace(each, label=NO_LABEL) for each in votes])[0]
    trees = tuple(replace(tree, cut=np.array([cut, 0.0, 0.0])) for cut in range(1, 101))
    model = treecomp.Model(Forest((Feature("v"),), "y", ("no", "yes"), trees, Combine((0.0,), 100)))
    model, rows = model.with_threshold(0.57), {"v": [43, 44]}
    assert model.predict(rows).tolist() == ["yes", "no"]
    assert raw_answers(model, "c", tmp_path, rows, integers="int8") == ["yes", "no"]


@pytest.mark.parametrize("options", [{"float32": True}, {"integers": "int16"}])
def test_a_small_device_gets_the_smallest_layout(options, tmp_path):
    def flash(model, layout):
        write(model, "c", tmp_path, layout=layout, **options)
        build = [need_tool("avr-gcc"), "-mmcu=atmega328p", "-std=gnu99", "-Os", "-c", "model.c"]
        subprocess.run(build, cwd=tmp_path, check=True)
        return int(subprocess.check_output(["avr-size", "model.o"], cwd=tmp_path).split()[6])

    def on_readings(model):
        tree = replace(model.forest.tree, cut=30000 * model.forest.tree.cut)
        return treecomp.Model(replace(model.forest, trees=(tree,)))

    for model in (on_readings(balanced(8)), on_readings(balanced(300)), forest_on_readings()[0]):
        assert flash(model, "auto") <= 1.05 * min(flash(model, "ifs"), flash(model, "table"))


def test_text_becomes_a_whole_number_or_is_refused(tmp_path):
    nodes = [Node(0, 0.5, 1, [1, 2]), Node(label=0), Node(1, 19783.0, 1, [3, 4])]
    features = [Feature("v"), Feature("day", dates=DateForm())]
    model = lone_model([*nodes, Node(label=0), Node(label=1)], features, "ab")
    path = write(model, "c", tmp_path, integers="int16")
    fitting = {
        "v": ["32767", "-32767", "1e2", "2.0", "NA"],
        "day": ["2024-03-01"] * 4 + ["2024-03-02"],
    }
    assert verified(model, path, fitting).ok
    for cell in ("32768", "-32768", "0.5", "inf"):
        assert verified(model, path, {"v": [cell], "day": [""]}).mismatch.found is None


def test_what_integers_cannot_hold_is_refused():
    nodes = [Node(0, 40000.5, 1, [1, 2]), Node(label=0), Node(label=1)]
    with pytest.raises(treecomp.TreecompError, match='"income" has cuts beyond the range of int16'):
        lone_model(nodes, [Feature("income")], "ab").emit("c", integers="int16")
    forest = random_model(4, regress=True, **SHAPE).forest
    huge = replace(forest, trees=(replace(forest.tree, values=forest.tree.values * 1e12),))
    with pytest.raises(treecomp.TreecompError, match="too large for fixed point"):
        treecomp.Model(huge).emit("c", integers="int32")
    with pytest.raises(treecomp.TreecompError, match="do not go together"):
        balanced(2).emit("c", integers="int8", float32=True)
