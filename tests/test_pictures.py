import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests import oracles
from tests.support import (
    EXAMPLES,
    need_module,
    need_tool,
    public,
    random_model,
    random_records,
    run,
)
from treecomp.core.validate import check_forest
from treecomp.pictures.drawing import picture
from treecomp.pictures.plots import plane

PENGUINS = EXAMPLES / "penguins.csv"
AWKWARD = ["</text>", "a&b", "\\N", "$x$", "纹理", "{{x}}"]


def svg_texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def through_graphviz(source):
    command = [need_tool("dot"), "-Tsvg"]
    done = subprocess.run(command, input=source.encode(), capture_output=True, check=True)
    assert done.stderr == b""
    return done.stdout


@pytest.mark.parametrize("suffix", [".svg", ".dot"])
def test_names_stay_text_and_every_rule_is_drawn(suffix):
    model = treecomp.from_dict({"<i>": {each: f"is {each}" for each in AWKWARD}}, target="a<b")
    source = picture(model.forest, suffix)
    texts = svg_texts(through_graphviz(source) if suffix == ".dot" else source)
    assert {"<i>", "a<b", *AWKWARD[:5], '"{{x}}"', "or missing or unseen"} <= set(texts)
    assert {f"rule {rule.number}: {rule.evidence}" for rule in model.rules()} <= set(texts)


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_draw(seed):
    model = random_model(seed, regress=seed % 2)
    for svg in (picture(model.forest, ".svg"), through_graphviz(picture(model.forest, ".dot"))):
        assert sum(text.startswith("rule ") for text in svg_texts(svg)) == len(model.rules())


def test_bars_show_the_class_shares():
    model = treecomp.train({"x": list("pppp"), "y": list("aaab")})
    bars = ElementTree.fromstring(model._repr_svg_()).findall(".//{*}rect[@height='5.0']")
    first, second = (float(bar.get("width")) for bar in bars)
    assert first / second == pytest.approx(3, abs=0.02)


def test_large_trees_fold_and_say_so():
    wide = treecomp.from_dict({"id": {f"c{n}": f"k{n}" for n in range(3000)}})
    assert "2,970 more branches" in svg_texts(wide._repr_svg_())
    texts = svg_texts(picture(oracles.chain(2000).forest, ".svg"))
    assert len(texts) < 200
    assert "Dashed nodes are folded. The tree has 2,001 rules in all." in texts
    assert picture(oracles.chain(2000).forest, ".dot").count(" -> ") == 4000


def test_a_notebook_drawing_needs_no_extra():
    script = (
        "import sys, treecomp; sys.modules['matplotlib'] = None\n"
        "model = treecomp.from_dict({'a': {'p': 'yes', 'q': 'no'}})\n"
        "print(model._repr_svg_()[:4]); model.write('never.png')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "<svg\n"
    assert 'pip install ".[plot]"' in done.stderr


@pytest.mark.filterwarnings("error")
def test_a_png_has_its_letters_and_the_same_bytes_each_time(tmp_path):
    images = need_module("matplotlib.image")
    model = treecomp.train(public("datasets", "watermelon3.csv"))
    (path,) = model.write(tmp_path / "tree.png")
    assert path.read_bytes() == picture(model.forest, ".png")
    pixels = np.rint(images.imread(path)[..., :3] * 255)
    for colour in ((0x00, 0x72, 0xB2), (0xE6, 0x9F, 0x00)):
        assert (pixels == colour).all(axis=-1).any()


@pytest.mark.parametrize("kind", ["classify", "regress", "forest"])
def test_plotted_regions_hold_the_models_answers(tmp_path, kind):
    need_module("matplotlib")
    frame, path = pd.read_csv(PENGUINS), tmp_path / "model.json"
    if kind == "forest":
        frame = frame.dropna()
        peer = need_module("sklearn.ensemble").RandomForestClassifier(
            3, max_depth=3, random_state=0
        )
        model = treecomp.convert(peer.fit(frame.select_dtypes("number"), frame.species))
    else:
        target = "species" if kind == "classify" else "body_mass_g"
        model = treecomp.train(frame, target, task=kind, algorithm="id3", max_depth=4)
    model.save(path)
    flags = ["--target", "species"] if kind == "forest" else []
    others = {"island": "Dream", "bill_depth_mm": 17, "body_mass_g": 4000, "sex": "", "year": 2008}
    for name, value in (others | {"species": "Adelie"}).items():
        flags += ["--hold", f"{name}={value}"] * (name in model.features)
    flags += ["-x", "bill_length_mm", "-y", "flipper_length_mm"]
    result = run("plot", path, PENGUINS, *flags, "-o", tmp_path / "plot.svg", "--json")
    found = json.loads(result.stdout)
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
    assert len({answer for row in found["answers"] for answer in row}) > 1
    rng = np.random.default_rng(0)
    for _ in range(100):
        x, y = (rng.uniform(found[side][0], found[side][-1]) for side in ("x_edges", "y_edges"))
        row = found["answers"][np.searchsorted(found["y_edges"], y) - 1]
        answer = oracles.answer_of(model, found["held"] | {found["x"]: x, found["y"]: y})
        assert row[np.searchsorted(found["x_edges"], x) - 1] == answer


def test_tests_of_other_columns_go_the_way_of_most_rows():
    kinds = {"x": [1, 1, 1, 5, 5, 5], "y": [2, 3, 2, 3, 2, 3], "kind": list("ppqqqp")}
    model = treecomp.train(kinds, list("aabccd"))
    found = plane(model.forest, kinds, "x", "y", target=list("aabccd")).to_dict()
    assert (found["answers"], found["is_exact"]) == ([["a", "c"]], False)


def test_a_plot_has_a_dot_for_each_row_and_refuses_other_columns():
    need_module("matplotlib")
    model = treecomp.train(PENGUINS, "species", max_leaves=4)
    (axes,) = model.plot(PENGUINS, "bill_depth_mm", "body_mass_g").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("bill_depth_mm", "body_mass_g")
    assert len(axes.collections[1].get_offsets()) == 342
    for columns, message in (
        (("island", None), '"island" is categorical'),
        (("bill_dept_mm", None), "did you mean"),
        (("body_mass_g", "body_mass_g"), "are both"),
    ):
        with pytest.raises(treecomp.TreecompError, match=message):
            model.plot(PENGUINS, *columns)


@pytest.mark.filterwarnings("error")
def test_names_in_a_plot_stay_text():
    need_module("matplotlib")
    rows = {"$\\x$": [1, 2, 3, 4], "$\\y$": [4, 1, 3, 2], "$\\z$": ["_a", "_a", "$\\b$", "$\\b$"]}
    for by in ("label", "probability"):
        figure = treecomp.train(rows, algorithm="id3").plot(rows, by=by)
        assert [each.get_text() for each in figure.legends[0].texts] == ["$\\b$", "_a"]
        assert figure._repr_png_().startswith(b"\x89PNG")  # as mathematics they would not parse


def test_rows_with_no_labels_are_plotted_all_the_same():
    need_module("matplotlib")
    rows = pd.read_csv(PENGUINS).dropna()[["bill_length_mm", "body_mass_g"]]
    peer = need_module("sklearn.ensemble").IsolationForest(n_estimators=5, random_state=0)
    model = treecomp.convert(peer.fit(rows))
    with pytest.warns(UserWarning, match="no labels"):
        (axes,) = model.plot(rows).axes
    assert len(axes.collections[1].get_offsets()) == len(rows)
    with pytest.raises(treecomp.TreecompError, match="no column"):
        model.plot(rows, target="kind")


def test_a_plot_of_a_risk_tree_is_shaded_by_probability():
    need_module("matplotlib")
    frame = pd.read_csv(PENGUINS).dropna()
    rows, labels = frame[["bill_length_mm", "body_mass_g"]], frame.species == "Chinstrap"
    model = treecomp.train(rows, labels, max_leaves=4).with_threshold(1)
    found = plane(model.forest, rows, None, None, target=labels)
    for (row, column), _ in np.ndenumerate(found.answers):
        edges = {found.x: found.x_edges[column + 1], found.y: found.y_edges[row + 1]}
        assert found.probabilities[row, column].tolist() == model.forest.answer(edges)[1]
    assert model.plot(rows, target=labels).axes[1].get_ylabel() == "P(True)"
    assert len(model.plot(rows, target=labels, by="label").axes) == 1


def test_pictures_go_by_probability_and_state_the_threshold(tmp_path):
    model = oracles.risk_tree()
    assert {"no, P(yes) 40%", "no, P(yes) 0%"} <= set(svg_texts(model._repr_svg_()))
    assert "no, P(yes) 40%" not in svg_texts(picture(model.forest, ".svg", by="label"))
    (path,) = model.write(tmp_path / "tree.svg", threshold=0.2, by="probability")
    texts = svg_texts(path.read_bytes())
    assert "yes, P(yes) 40%" in texts
    assert "The answer is yes where P(yes) is above the threshold of 20%." in texts


def test_each_of_many_classes_has_a_colour_of_its_own():
    svg = treecomp.from_dict({"a": {f"c{n}": f"k{n}" for n in range(26)}})._repr_svg_()
    marks = ElementTree.fromstring(svg).findall(".//{*}rect[@height='11']")
    colours = np.array([list(bytes.fromhex(each.get("fill")[1:])) for each in marks], int)
    gaps = np.linalg.norm(colours[:, None] - colours, axis=2) + 999 * np.eye(26)
    assert gaps.min() > 45


def test_a_forest_is_drawn_whole_or_says_what_it_leaves_out():
    model = random_model(4, n_trees=3, depth=3)
    for svg in (picture(model.forest, ".svg"), through_graphviz(picture(model.forest, ".dot"))):
        texts = svg_texts(svg)
        assert sum(text.startswith("rule ") for text in texts) == model.n_leaves
        assert {rule.verdict for rule in model.rules()} <= set(texts)
    large = random_model(4, n_trees=40)
    assert "36 more trees" in svg_texts(large._repr_svg_())
    assert picture(large.forest, ".dot").count("tree 39") == 1


def test_each_command_takes_a_forest_whole_or_one_tree(tmp_path):
    model, path = random_model(4, n_trees=3, regress=True), tmp_path / "forest.json"
    model.save(path)
    for arguments, words in (
        (["show", path], "3 trees with"),
        (["rules", path], "tree 2, rule 1:"),
        (["explain", path, json.dumps(dict.fromkeys(model.features))], "The score for y"),
    ):
        assert words in run(*arguments).stdout
        one = run(*arguments, "--tree", 2)
        assert (one.exit_code, words in one.stdout) == (0, False)
    assert run("diff", path, path).exit_code == run("diff", path, path, "--tree", 2).exit_code == 0
    assert "no tree 3" in run("show", path, "--tree", 3).stderr
    shares = json.loads(run("show", path, "--importances", "--json").stdout)
    assert sum(shares.values()) == pytest.approx(1)


def test_the_trees_of_a_forest_add_up_to_it():
    model = next(
        each
        for each in (random_model(seed, n_trees=4, regress=True) for seed in range(20))
        if not each.forest.combine.links
    )
    trees, combine = [model.tree(index) for index in range(4)], model.forest.combine
    for tree in trees:
        check_forest(tree.forest)
    for record in random_records(0, 20):
        total = combine.base[0] + sum(oracles.answer_of(tree, record) for tree in trees)
        assert total / combine.divisor == pytest.approx(oracles.answer_of(model, record))


def test_one_tree_of_a_random_forest_is_that_classifier():
    frame = pd.read_csv(PENGUINS).dropna()
    x = frame.select_dtypes("number").to_numpy()
    peer = need_module("sklearn.ensemble").RandomForestClassifier(3, max_depth=3, random_state=0)
    tree = treecomp.convert(peer.fit(x, frame.species)).tree(1)
    check_forest(tree.forest)
    np.testing.assert_allclose(tree.predict_proba(x), peer.estimators_[1].predict_proba(x))
    assert (tree.predict(x) == peer.classes_[peer.estimators_[1].predict(x).astype(int)]).all()
