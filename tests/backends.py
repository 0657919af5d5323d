"""Every generated language as a back end that a test can name, and trees of extreme shapes."""

import atexit
import os
from functools import cache

import numpy as np

from tests.support import need_module, need_tool, unavailable
from treecomp.codegen.languages import languages
from treecomp.core.build import Node, build
from treecomp.core.validate import check_forest
from treecomp.features import Feature
from treecomp.model import Model
from treecomp.tree import Forest
from treecomp.verification.compare import answers_of, check, opened
from treecomp.verification.engines import Engines, postgres_folder
from treecomp.verification.expected import Expectations
from treecomp.verification.given_table import raw_table
from treecomp.verification.raw_records import RecordColumn, Records, portable
from treecomp.verification.runners import runner_for

# Takes every public table, row and derived record in place of samples: a matter of minutes.
THOROUGH = bool(os.environ.get("TREECOMP_THOROUGH"))
STRICT = "-pedantic -Wall -Wextra -Wconversion -Werror -ffreestanding"
# Each back end's language, and the options that choose it.
VARIANTS = {
    name: (language, options)
    for language in languages().values()
    for name, options in language.variants.items()
}
BACK_ENDS = tuple(VARIANTS)
DIALECTS = tuple(name for name, (_, options) in VARIANTS.items() if "dialect" in options)
PROGRAMS = tuple(name for name in BACK_ENDS if name not in DIALECTS)


@cache
def engines():
    """PostgreSQL and Spark start once, and stop with the tests."""
    started = Engines()
    atexit.register(started.close)
    return started


def need(back_end):
    if back_end == "postgres":
        if not postgres_folder():
            unavailable("PostgreSQL is not installed")
    elif back_end == "spark":
        need_tool("java")
        need_module("pyspark")
    elif back_end == "duckdb":
        need_module("duckdb")
    for tool in runner_for(VARIANTS[back_end][0].name).TOOLS[:1]:
        need_tool(tool)


def write(model, back_end, folder, **options):
    need(back_end)
    language, chosen = VARIANTS[back_end]
    path = folder / f"model{next(iter(language.suffixes))}"
    model.write(path, **chosen, **options)
    return path


def verified(model, path, data=None, toolchain=None, sample=None, read=None):
    if path.suffix in (".c", ".h"):
        toolchain = toolchain or f"cc -std=c99 -O0 {STRICT}"
    rows = () if data is None else raw_table(model.forest, data, read or {})
    return check(model.forest, path, rows, toolchain=toolchain, sample=sample, engines=engines())


def assert_agrees(
    model, back_end, folder, data=None, toolchain=None, sample=None, read=None, **options
):
    """The file gives the reference walk's answers, and on `data`'s raw cells those of `predict`."""
    path = write(model, back_end, folder, **options)
    result = verified(model, path, data, toolchain, sample, read)
    assert result.ok, str(result)
    assert result.n_differing == 0, "the batch predictor differs from the reference walk"
    assert sample or result.n_covered == result.n_reachable
    return result


def raw_answers(model, back_end, folder, columns, **options):
    """What a back end predicts from raw cells by column name: None where it refuses a row.

    SQL refuses by raising `BrokenFileError`, for the whole table.
    """
    path = write(model, back_end, folder, **options)
    program, text, _ = opened(model.forest, path)
    rows = np.arange(len(next(iter(columns.values()))))
    features = [program.forest.features[index] for index in model.forest.used]
    cells = [RecordColumn.of(f, [*map(portable, columns[f.name])], rows) for f in features]
    found = answers_of(program, path, text, Records.joined([(len(rows), cells)]), None, engines())
    return [Expectations(program).shown(0, answer) for answer in found[:, 0]]


def load_python(model, **options):
    namespace = {}
    exec(model.emit("python", **options), namespace)
    return namespace


def lone_model(nodes, features, classes):
    """Gives each leaf one row, and each split the rows under it. Children follow their parents."""
    for node in reversed(nodes):
        if node.children:
            node.rows = sum(nodes[child].rows for child in node.children)
            node.label = nodes[node.children[0]].label
        else:
            node.rows, node.values = 1, {node.label: 1}
    forest = Forest(tuple(features), "y", tuple(classes), (build(nodes)[0],))
    check_forest(forest)
    return Model(forest)


def chain(depth, otherwise):
    """x <= 0.5, else x <= 1.5, and so on, with labels that alternate."""
    nodes = []
    for level in range(depth):
        children = [len(nodes) + 1, len(nodes) + 2]
        nodes += [Node(0, level + 0.5, otherwise, children), Node(label=level % 2)]
    return lone_model([*nodes, Node(label=depth % 2)], [Feature("x")], "ab")


def balanced(n_leaves, n_columns=3, n_classes=3):
    """Every leaf can be reached, and no two that are siblings have the same label."""
    rng = np.random.default_rng(0)
    nodes, boxes = [], [{}]
    for index in range(n_leaves - 1):
        column = index % n_columns
        low, high = boxes[index].get(column, (0.0, 1.0))
        cut = low + (high - low) * rng.uniform(0.3, 0.7)
        nodes.append(Node(column, cut, int(rng.integers(2)), [2 * index + 1, 2 * index + 2]))
        boxes += [boxes[index] | {column: (low, cut)}, boxes[index] | {column: (cut, high)}]
    nodes += [Node(label=leaf % n_classes) for leaf in range(n_leaves)]
    return lone_model(nodes, [Feature(f"x{n}") for n in range(n_columns)], range(n_classes))
