"""Generated Go, Java and Rust under their linters, and what only these languages have to mind."""

import math
import os
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import treecomp
from tests.backends import assert_agrees, balanced, chain, lone_model, write
from tests.support import EXAMPLES, calibrated_model, need_tool, random_model
from tests.test_agreement import CALIBRATION, ODD_CUTS, ODD_FEATURES, with_combine
from tests.test_cases import case
from tests.test_raw_cells import COLUMNS, FEATURES, telling_model
from treecomp.codegen.rendering import program_for
from treecomp.core.build import Node
from treecomp.features import Feature
from treecomp.tree import NO_LABEL, Combine

ODD = {"features": ODD_FEATURES, "cuts": (*ODD_CUTS, 3.1415)}
EVERYTHING = {"proba": True, "rule": True, "unknown": "error"}
# Each is the name of something that one of the files declares or uses.
CLASHING = ["class", "input", "label", "string", "option", "self", "error", "model", "value",
    "parse", "predict", "math", "tables", "type", "x", "out", "from text", "missing", "values",
    "a" * 40, "1", "island", "readers", "by ordinal", "default", "text", "wait", "vec",
    "clone", "some", "ok", "range", "object"]  # fmt: skip


def clashing():
    """A chain with a split on each name, whose categories and classes have those names too."""
    names, nodes = tuple(sorted(CLASHING)), []
    for index in range(len(names)):
        nodes.append(Node(index, 0.0, 1, [len(nodes) + 1, len(nodes) + 2]))
        nodes.append(Node(members=[index, (index + 5) % len(names)][: 1 + index % 2], label=index))
        nodes[-1].members.sort()
    features = [Feature(name, "categorical", names) for name in names]
    return lone_model([*nodes, Node(label=0)], features, names)


def summed(trees, n_scores):
    """Lone trees as a forest that adds up their counts."""
    forests = [each.forest for each in trees]
    members = tuple(replace(f.tree, label=np.full_like(f.tree.label, NO_LABEL)) for f in forests)
    return treecomp.Model(replace(forests[0], trees=members, combine=Combine((0.0,) * n_scores)))


def swept():
    """Forests that have ifs for one record, and a sweep for a batch: small trees, and large."""
    return random_model(1, n_trees=30, **ODD), summed(
        [balanced(n, 2, 20) for n in (300, 270)] * 2, 20
    )


@cache
def assorted():
    """Between them, these use every part of the templates."""
    penguins = treecomp.train(EXAMPLES / "penguins.csv", "species", algorithm="id3")
    lenses = treecomp.train(EXAMPLES / "lenses.csv")
    lone = [penguins, lenses, random_model(5, **ODD), case("one class")[0], balanced(30, 2, 20)]
    lone += [case("text in values")[0], case("text in names")[0], chain(50, 1), clashing()]
    jobs = [(model, options) for model in lone for options in ({}, EVERYTHING)]
    jobs += [(model, EVERYTHING | {"layout": "table"}) for model in lone[:5]]
    jobs += [(summed([clashing()], len(CLASHING)), {"layout": "table"})]
    jobs += [(random_model(2, regress=True), {"layout": each}) for each in ("ifs", "table")]
    forests = [calibrated_model(seed, n_trees=3, regress=seed == 0, **ODD) for seed in range(5)]
    forests += [with_combine((1, 2, 3), Combine((0.0,) * 3, 3.0, CALIBRATION))]
    jobs += [(summed([balanced(2100), balanced(5)], 3), {"layout": "table"})]
    forests += [random_model(1, n_trees=2, depth=0), telling_model(*FEATURES)]
    jobs += [(model, {"unknown": "error"}) for model in swept()]
    for model in forests:
        for options in ({"unknown": "error"}, {"layout": "table"}):
            jobs.append((model, options | {"proba": bool(model.classes)}))
    # A helper that is there for one column may lack something that another column brings.
    return jobs + [(telling_model(feature.name), {}) for feature, _ in COLUMNS]


def printed(*command, folder, **environment):
    need_tool(command[0])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    return (done.stdout + done.stderr)[:6000] or done.returncode or ""


def test_go_is_clean_under_gofmt_and_vet(tmp_path):
    (tmp_path / "go.mod").write_text("module shop\n\ngo 1.18\n")
    for index, (model, options) in enumerate(assorted()):
        (tmp_path / f"m{index}").mkdir()
        model.write(tmp_path / f"m{index}" / "model.go", **options)
    assert printed("gofmt", "-d", ".", folder=tmp_path) == ""
    assert printed("go", "vet", "./...", folder=tmp_path) == ""


def test_java_builds_for_java_8_with_no_warning(tmp_path):
    files = [f"Model{index}.java" for index in range(len(assorted()))]
    for file, (model, options) in zip(files, assorted(), strict=True):
        model.write(tmp_path / file, package="com.shop", **options)
    flags = ("-Xlint:all,-options", "-Werror", "--release", "8", "-encoding", "ascii", "-d", ".")
    assert printed("javac", "-J-XX:TieredStopAtLevel=1", *flags, *files, folder=tmp_path) == ""


def test_rust_is_clean_under_rustfmt_and_clippy_and_a_lone_tree_needs_no_std(tmp_path):
    crates = {"lone.rs": "#![no_std]\n", "forests.rs": ""}
    for index, (model, options) in enumerate(assorted()):
        model.write(tmp_path / f"m{index:02}.rs", **options)
        crate = "forests.rs" if model.forest.combine else "lone.rs"
        crates[crate] += f"{'pub ' * (index % 2)}mod m{index:02};\n"
    for name, text in crates.items():
        (tmp_path / name).write_text(text)
        assert printed("rustfmt", "--check", "--edition=2021", name, folder=tmp_path) == ""
        flags = ("--edition=2021", "--crate-type=lib", "--emit=metadata", "-Dwarnings")
        assert printed("clippy-driver", *flags, name, folder=tmp_path) == ""
    assert "skip]\npub fn predict(" not in (tmp_path / "m00.rs").read_text()


@pytest.mark.parametrize("language", ["go", "java", "rust"])
def test_names_that_the_language_has_a_use_for(language, tmp_path):
    assert_agrees(clashing(), language, tmp_path, sample=300, **EVERYTHING)


@pytest.mark.parametrize("language", ["go", "java", "rust"])
def test_a_batch_is_swept_beside_the_ifs(language, tmp_path):
    for model in swept():
        program = program_for(model.forest, language, {})
        assert program.sweep
        assert not program.as_tables
        assert_agrees(model, language, tmp_path, sample=300, proba=True)


@pytest.mark.parametrize("language", ["go", "java", "rust"])
def test_trees_too_large_to_sweep_are_walked(language, tmp_path):
    model = summed([balanced(2100), balanced(5)], 3)
    assert not program_for(model.forest, language, {"layout": "table"}).sweep
    assert_agrees(model, language, tmp_path, sample=200, layout="table")


def test_java_takes_more_classes_and_columns_than_an_enum_or_a_method_holds(tmp_path):
    assert_agrees(balanced(3000, 500, 3000), "java", tmp_path, sample=20, proba=True)
    with pytest.raises(treecomp.TreecompError, match="too large for a Java class as ifs"):
        balanced(3000, 3, 3000).emit("java", layout="ifs")


def test_a_unicode_escape_in_a_name_does_not_end_a_java_comment(tmp_path):
    texts = [r"\u000a}", r"\\u000a}", r"\user", "\\\xe9", "*/"]
    model = treecomp.train({texts[0]: texts}, texts, algorithm="id3", categorical=[texts[0]])
    assert_agrees(model, "java", tmp_path)


@pytest.mark.parametrize(
    ("file", "options", "line"),
    [
        ("churn_model.go", {}, "package churnmodel"),
        ("m.go", {"package": "com.shop.churn"}, "package churn"),
        ("m.go", {"package": "main"}, "package main"),
        ("Churn.java", {"package": "com.shop"}, "package com.shop;"),
        ("Island.java", {}, "public final class Island {"),
    ],
)
def test_the_package_and_the_class_can_be_named(file, options, line, tmp_path):
    model = assorted()[0][0]
    model.write(tmp_path / file, **options)
    assert line in (tmp_path / file).read_text().splitlines()
    need_tool("go" if file.endswith(".go") else "javac")
    assert treecomp.verify(model, tmp_path / file, sample=5).ok


@pytest.mark.parametrize(
    ("file", "options"),
    [("my-model.java", {}), ("M.java", {"package": "com.1"}), ("m.go", {"package": "func"})],
)
def test_a_name_that_the_language_forbids_is_refused(file, options, tmp_path):
    with pytest.raises(treecomp.TreecompError, match="cannot name"):
        random_model(1).write(tmp_path / file, **options)


@pytest.mark.parametrize("language", ["go", "java", "rust"])
def test_a_batch_that_differs_from_single_records_is_caught(language, tmp_path):
    model = random_model(3, n_trees=4, cuts=(0.25, 2.5, math.inf))
    path = write(model, language, tmp_path, layout="table")
    head, _, tail = path.read_text().rpartition("2.5")  # among the sweep's own cuts
    path.write_text(f"{head}2.6{tail}")
    assert "disagrees" in treecomp.verify(model, path).fault
