"""Verify passes what is right, and catches each single change made on purpose."""

import itertools
import math
import os
import re
import shutil
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests.backends import BACK_ENDS, PROGRAMS, THOROUGH, lone_model, verified, write
from tests.support import EXAMPLES, FEATURES, ROOT, public, random_model, reference, run
from treecomp.codegen.rendering import program_for
from treecomp.core.build import Node
from treecomp.core.rules import merge_answers
from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import Notation
from treecomp.tree import LEAF, Combine
from treecomp.verification.probes import derive

PENGUINS = EXAMPLES / "penguins.csv"
STAMP = r"treecomp model \w{16}"
TEST = r"(?P<name>[\w\"`.>-]+) (?P<sign><=|>) (?P<cut>\d+(\.\d+)?)"


@cache
def penguins():
    return treecomp.train(PENGUINS, "species", algorithm="id3", max_depth=3)


def moved(towards):
    return lambda t: f"{t['name']} {t['sign']} {math.nextafter(float(t['cut']), towards):.20f}"


# For each kind of edit: where it can be made in a line of rules, and what to put there.
EDITS = {
    "cut moved up": (TEST, moved(math.inf)),
    "cut moved down": (TEST, moved(-math.inf)),
    "strictness": (TEST, lambda t: f"{t['name']} {'<' if t['sign'] == '<=' else '>='} {t['cut']}"),
    "label": (
        r"(?i)adelie|chinstrap|gentoo",
        lambda t: {"Adelie": "Gentoo", "ADELIE": "GENTOO"}.get(
            t[0], "ADELIE" if t[0].isupper() else "Adelie"
        ),
    ),
}


def edited(kind, back_end, path):
    text = path.read_text()
    start, stop = re.search(TEST, text).start(), text.rindex("rule ")
    pattern, change = EDITS[kind]
    return [
        text[: place.start()] + change(place) + text[place.end() :]
        for place in re.compile(pattern).finditer(text, start, stop)
    ]


def with_entry(tree, field, at, value):
    array = getattr(tree, field).copy()
    array[at] = value
    return replace(tree, **{field: array})


def regenerated(kind, back_end, path):
    """Changes that each language words otherwise are made in the tree, under the old header."""
    forest = penguins().forest
    tree = merge_answers(forest.tree).tree
    if kind == "missing side":
        splits = np.flatnonzero(tree.cut)
        trees = [with_entry(tree, "otherwise", at, 1 - tree.otherwise[at]) for at in splits]
    else:
        tested = np.flatnonzero(np.isin(tree.member_owner, tree.cases.child))
        missing = forest.features[tree.feature[tree.cases.split[0]]].missing_code
        trees = [with_entry(tree, "members", at, missing) for at in tested]
    stamp = re.search(STAMP, path.read_text())[0]
    models = [treecomp.Model(replace(forest, trees=(each,))) for each in trees]
    return [re.sub(STAMP, stamp, write(m, back_end, path.parent).read_text()) for m in models]


@pytest.mark.parametrize("kind", [*EDITS, "missing side", "category"])
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_each_single_change_is_caught(back_end, kind, tmp_path):
    path = write(penguins(), back_end, tmp_path)
    texts = (edited if kind in EDITS else regenerated)(kind, back_end, path)
    assert len(texts) >= 2
    for text in texts if THOROUGH or back_end in ("python", "sqlite") else texts[-1:]:
        path.write_text(text)
        result = verified(penguins(), path)
        assert result.mismatch, f"{result}\n{text}"
        assert not result.fault
        assert reference(penguins(), result.mismatch.record)[0] == result.mismatch.expected


def mutants(tree):
    """Trees that differ in one place, as a file with one mistake would."""
    for node in range(tree.n_nodes):
        if tree.feature[node] == LEAF:
            yield with_entry(tree, "label", node, tree.label[node] == 0)
        elif not FEATURES[tree.feature[node]].is_categorical:
            yield with_entry(tree, "otherwise", node, 1 - tree.otherwise[node])
            for side in (-math.inf, math.inf):
                yield with_entry(tree, "cut", node, math.nextafter(tree.cut[node], side))
    for member in range(len(tree.members)):
        yield with_entry(tree, "members", member, 99)


@given(st.integers(0, 10_000))
def test_the_records_tell_a_mutant_apart_whenever_any_record_can(seed):
    cuts = (0.5, 2.0)
    forest = random_model(seed, depth=3, features=FEATURES[:2], cuts=cuts).forest
    numbers = [math.nextafter(cut, side) for cut in cuts for side in (-math.inf, cut, math.inf)]
    values = ([*numbers, math.nan], range(FEATURES[1].unseen_code + 1))
    every = [dict(enumerate(cells)) for cells in itertools.product(*values)]
    derived = derive(program_for(forest, "python", {}))
    records = [dict(zip(forest.used, row, strict=True)) for row in derived.cells.tolist()]

    def leaves(tree, records):
        return [tree.path(FEATURES, cells)[-1] for cells in records]

    assert set(leaves(forest.tree, records)) == set(leaves(forest.tree, every))
    assert derived.n_covered == derived.n_reachable == len(set(leaves(forest.tree, every)))
    coded = program_for(forest, "python", {}).lone.prediction.tree
    right = [coded.label[leaves(coded, each)] for each in (every, records)]
    for mutant in mutants(coded):
        wrong = [mutant.label[leaves(mutant, each)] for each in (every, records)]
        assert np.any(wrong[0] != right[0]) == np.any(wrong[1] != right[1])


@pytest.mark.parametrize("back_end", [*PROGRAMS, "sqlite"])
def test_a_change_in_a_forest_is_caught_though_no_label_moves(back_end, tmp_path):
    model = random_model(3, n_trees=4)
    path = write(model, back_end, tmp_path)
    head, found, tail = path.read_text().rpartition(" 0.5")
    path.write_text(f"{head}{found}000001{tail}")
    assert verified(model, path).mismatch.what.startswith("score")


def test_a_wrong_probability_rule_or_refusal_is_caught(tmp_path):
    path = write(penguins(), "python", tmp_path, proba=True, rule=True, unknown="error")
    text = path.read_text()
    for old, new, what in (
        ('{"Adelie": 1.0}', '{"Adelie": 0.9999999999999999}', "probability of 'Adelie'"),
        ("return 2  #", "return 3  #", "rule"),
        ("category is _UNSEEN", "False", "prediction"),
    ):
        path.write_text(text.replace(old, new))
        assert verified(penguins(), path).mismatch.what == what


# For each language: where `rule` begins, and a way to answer before it can refuse.
LAX_RULES = {
    "python": (r"def rule\(.*\n", '    if record["island"] == "unseen 2": return 1\n'),
    "javascript": (r"function rule\(.*\n", 'if (record.island === "unseen 2") return 1;'),
    "go": (r"func Rule\(.*\n", "if x.Island == IslandUnseen { return 1, nil }\n"),
    "java": (r"int rule\(.*\n", "if (x.island == Island.UNSEEN) return 1;"),
    "rust": (r"fn rule\(.*\n", "if x.island == Island::Unseen { return Ok(1); }"),
}


@pytest.mark.parametrize("back_end", LAX_RULES)
def test_each_entry_point_must_refuse_a_record_by_itself(back_end, tmp_path):
    path = write(penguins(), back_end, tmp_path, rule=True, unknown="error")
    start, early = LAX_RULES[back_end]
    path.write_text(re.sub(start, lambda found: found[0] + early, path.read_text(), count=1))
    assert re.search("rule should be no answer|disagrees", str(verified(penguins(), path)))


def test_probabilities_under_each_others_names_are_caught(tmp_path):
    path = write(penguins(), "sqlite", tmp_path, proba=True)
    swap = {"proba_Adelie": "proba_Gentoo", "proba_Gentoo": "proba_Adelie"}
    path.write_text(re.sub("|".join(swap), lambda name: swap[name[0]], path.read_text()))
    assert "gives the columns" in verified(penguins(), path).fault


def test_a_forest_of_tiny_numbers_is_held_to_their_size(tmp_path):
    forest = random_model(3, regress=True, n_trees=4).forest
    trees = tuple(replace(tree, values=tree.values * 2.0**-60) for tree in forest.trees)
    model = treecomp.Model(replace(forest, trees=trees, combine=Combine((0.0,))))
    path = write(model, "python", tmp_path)
    assert verified(model, path).ok
    path.write_text(path.read_text().replace(repr(2.0**-61), "0.0"))
    assert verified(model, path).mismatch


def test_text_that_is_read_a_bit_off_is_caught(tmp_path):
    nodes = [Node(0, 0.1 + 0.2, 1, [1, 2]), Node(label=0), Node(label=1)]
    model = lone_model(nodes, [Feature("v")], "ab")
    path = write(model, "duckdb", tmp_path)
    rounded = r"ELSE ROUND(\1, 12) END"
    path.write_text(re.sub(r"ELSE (CAST\(TRIM.*\)) END", rounded, path.read_text()))
    assert verified(model, path).mismatch.record == {"v": "0.3000000000000001"}


def test_the_command_reports_the_leaves_or_a_smallest_record(tmp_path):
    model, path = tmp_path / "m.json", write(penguins(), "python", tmp_path)
    penguins().save(model)
    passed = run("verify", model, path, "--data", PENGUINS)
    assert passed.exit_code == 0
    assert f"cover {penguins().n_leaves} of {penguins().n_leaves} leaves" in passed.stdout
    path.write_text(path.read_text().replace('return "Gentoo"', 'return "Emperor"'))
    failed = run("verify", model, path, "--data", PENGUINS)
    assert failed.exit_code == 1
    assert "For a record with every column missing" in failed.stdout
    assert "should be 'Gentoo', but the file gives a label that the model lacks" in failed.stdout


def test_data_can_show_what_the_tree_gives_no_hint_of(tmp_path):
    path = write(penguins(), "python", tmp_path)
    planted = '    if bill_length_mm == 39.1:\n        return "Gentoo"\n    if flipper'
    path.write_text(path.read_text().replace("    if flipper", planted, 1))
    assert treecomp.verify(penguins(), path).ok
    assert treecomp.verify(penguins(), path, PENGUINS).mismatch.record["bill_length_mm"] == "39.1"


@pytest.mark.parametrize("back_end", [*PROGRAMS, "sqlite"])
def test_a_broken_file_or_one_from_another_model_fails(back_end, tmp_path):
    path = write(penguins(), back_end, tmp_path)
    other = treecomp.train(PENGUINS, "species", algorithm="id3", max_depth=2)
    assert "generated from model" in treecomp.verify(other, path).fault
    path.write_text(path.read_text() + "\n(((\n")
    result = treecomp.verify(penguins(), path)
    assert not result.ok
    assert "does not build or run" in str(result)


def test_a_header_stands_for_the_source_beside_it(tmp_path):
    source = write(penguins(), "c", tmp_path, prefix="bird", float32=True)
    assert treecomp.verify(penguins(), source.with_suffix(".h")).ok
    source.write_text(source.read_text().replace("return BIRD_GENTOO", "return BIRD_ADELIE"))
    assert not treecomp.verify(penguins(), source.with_suffix(".h")).ok


@pytest.mark.parametrize("back_end", [each for each in PROGRAMS if each != "python"])
def test_an_absent_toolchain_is_an_error(back_end, tmp_path, monkeypatch):
    penguins().save(tmp_path / "m.json")
    path = write(penguins(), back_end, tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run("verify", tmp_path / "m.json", path)
    assert result.exit_code == 2
    assert "was not found" in result.stderr


def test_what_cannot_be_checked_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text("def predict(record): return 'Adelie'\n")
    for name, message in (
        ("mine.py", "no treecomp header"),
        ("m.txt", "how to run"),
        ("no.c", "read"),
    ):
        with pytest.raises(treecomp.TreecompError, match=message):
            treecomp.verify(penguins(), tmp_path / name)


def test_a_sample_says_how_little_it_covers(tmp_path):
    model = random_model(2, n_trees=40)
    result = treecomp.verify(model, write(model, "python", tmp_path), sample=100)
    assert result.ok
    assert result.n_records < 150
    assert 0 < result.n_covered < result.n_reachable / 2


def test_a_toolchains_path_may_hold_backslashes_and_spaces(tmp_path):
    tool = tmp_path / r"my tools\python"
    tool.symlink_to(os.path.realpath(sys.executable))
    path = write(penguins(), "python", tmp_path)
    for command in (str(tool), f'"{tool}" -B'):
        assert treecomp.verify(penguins(), path, toolchain=command).ok


def released_adult(folder):
    """A model of adult.data and its Python, both from before code read cells as the model does."""
    source = ROOT / "tests" / "released"
    return source / "adult.json", shutil.copy(source / "adult.py.txt", folder / "adult.py")


def test_code_that_takes_a_space_after_a_comma_for_part_of_a_category_fails(tmp_path):
    model, path = released_adult(tmp_path)
    table = tmp_path / "people.csv"
    table.write_text("x5, x6, x10, x11, x12\n" + "Married-civ-spouse, Sales, 0, 1900, 40\n" * 7)
    derived, given = treecomp.verify(model, path), treecomp.verify(model, path, table)
    assert not derived.ok
    assert not given.fault
    assert given.n_differing == derived.n_differing + 7
    treecomp.load(model).write(path)
    assert treecomp.verify(model, path, table).ok


def test_it_fails_on_the_rows_of_adult_as_published(tmp_path):
    model, path = released_adult(tmp_path)
    table = public("as-published", "adult.data")
    assert run("verify", model, path, "--data", table).exit_code == 1
    derived, given = treecomp.verify(model, path), treecomp.verify(model, path, table)
    assert given.n_differing > derived.n_differing + 500


@pytest.mark.parametrize(
    ("feature", "forgotten"),
    [
        (Feature("v", "categorical", ("own", "rent")), {"exact": True}),
        (Feature("v", "categorical", ("own", "rent"), exact=True), {"exact": False}),
        (Feature("v", "categorical", ("own", "rent"), spellings=(("o.", 0),)), {"spellings": ()}),
        (Feature("v", "categorical", ("NA", "EU"), missing_as=0), {"missing_as": None}),
        (Feature("v", notation=Notation(",")), {"notation": Notation()}),
        (Feature("v", notation=Notation(group=",")), {"notation": Notation()}),
        (Feature("v", notation=Notation(prefix="$")), {"notation": Notation()}),
        (Feature("v", notation=Notation(suffix="%")), {"notation": Notation()}),
        (Feature("v", dates=DateForm("days", "dmy", "/")), {"dates": DateForm("days", "mdy", "/")}),
    ],
)
def test_the_derived_records_show_each_kind_of_misreading(feature, forgotten, tmp_path):
    def model(feature):
        first = Node(label=0, members=[0] * feature.is_categorical)
        root = Node(0, 0.0 if feature.is_categorical else 19_783.0, 1, [1, 2])
        return lone_model([root, first, Node(label=1)], [feature], "ab")

    path = write(model(replace(feature, **forgotten)), "python", tmp_path)
    assert verified(model(feature), path).mismatch


def test_each_of_twenty_thousand_categories_is_tried(tmp_path):
    n = 20_000
    nodes = [Node(0, otherwise=3, children=[1, 2, 3, 4])]
    nodes += [Node(members=list(range(first, n, 4)), label=first) for first in range(4)]
    model = lone_model(
        nodes, [Feature("c", "categorical", tuple(f"v{i}" for i in range(n)))], "abcd"
    )
    result = verified(model, write(model, "python", tmp_path))
    assert result.ok
    assert n < result.n_records < 3 * n
