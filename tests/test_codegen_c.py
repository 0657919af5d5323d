"""Generated C under strict compilers, under the sanitizers, and on a small device."""

import math
import subprocess

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.backends import STRICT, assert_agrees, balanced, lone_model, raw_answers, verified, write
from tests.support import CUTS, EXAMPLES, FEATURES, need_tool, public_table, random_model
from treecomp.core.build import Node
from treecomp.features import Feature

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
ODD = {
    "features": (*FEATURES, Feature("gap", missing_range=(-0.1, 0.1), fill=2.5)),
    "cuts": (*CUTS, -math.inf),
}
EVERYTHING = {"proba": True, "unknown": "error"}
JOBS = [
    (lambda: random_model(5, **ODD), EVERYTHING | {"rule": True}),
    (lambda: random_model(5, **ODD), EVERYTHING | {"rule": True, "layout": "table"}),
    (lambda: random_model(0, n_trees=3, **ODD), EVERYTHING | {"float32": True}),
    (lambda: random_model(3, n_trees=20, **ODD), {"layout": "table", "float32": True}),
    (lambda: random_model(4, regress=True, n_trees=2), {}),
    (lambda: random_model(4, depth=0), {"proba": True, "layout": "table"}),
]


def output(*command, folder):
    need_tool(command[0])
    return subprocess.check_output(command, cwd=folder, text=True)


@pytest.mark.parametrize(
    "compiler",
    [
        f"gcc -std=c99 {SANITIZERS}",
        f"clang -std=c99 {SANITIZERS}",
        "g++ -x c++ -O2",
        "clang++ -x c++",
    ],
)
def test_it_builds_clean_and_runs_clean(compiler, tmp_path):
    need_tool(compiler.split()[0])
    for index, (make, options) in enumerate(JOBS):
        path = tmp_path / f"model{index}{'.c' if index % 2 == ('clang' in compiler) else '.h'}"
        make().write(path, **options)
        result = verified(make(), path, toolchain=f"{compiler} {STRICT}", sample=400)
        assert result.ok, str(result)


@pytest.mark.parametrize(("make", "options"), JOBS)
def test_it_needs_no_library_and_prefixes_every_symbol(make, options, tmp_path):
    write(make(), "c", tmp_path, prefix="own", **options)
    output("gcc", "-std=c99", "-O2", *STRICT.split(), "-c", "model.c", folder=tmp_path)
    assert output("nm", "-u", "model.o", folder=tmp_path) == ""
    symbols = output("nm", "-gj", "model.o", folder=tmp_path).split()
    assert "own_predict_batch" in symbols
    assert all(symbol.startswith("own_") for symbol in symbols)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_refused_where_it_could_matter(compiler, flag, tmp_path):
    need_tool(compiler)
    model = balanced(4)
    result = verified(model, write(model, "c", tmp_path), toolchain=f"{compiler} {flag}")
    assert "fast math" in result.fault
    lenses = treecomp.train(EXAMPLES / "lenses.csv")
    assert_agrees(lenses, "c", tmp_path, toolchain=f"{compiler} {flag}")


def test_the_helpers_and_the_narrowest_types(tmp_path):
    features = [
        Feature("size", "categorical", (0, 1, 2**40)),
        Feature("word", "categorical", (*(f"w{n}" for n in range(300)), "missing", "x" * 5000)),
    ]
    nodes = [Node(0, otherwise=1, children=[1, 2]), Node(members=[1], label=0)]
    nodes += [Node(1, otherwise=1, children=[3, 4]), Node(members=[7], label=0), Node(label=1)]
    lone_model(nodes, features, ["<=50K", ">50K"]).write(tmp_path / "m.h")
    checks = [
        "sizeof(m_class) == 1 && sizeof(m_size_category) == 1 && sizeof(m_word_category) == 2",
        'm_size_from_text("1.0") == M_SIZE_1 && m_size_from_text("True") == M_SIZE_1',
        f"m_size_from_number({2**40}) == M_SIZE_{2**40} && m_size_from_number(5) == M_SIZE_UNSEEN",
        'm_word_from_text(NULL) == M_WORD_MISSING && m_word_from_text("w") == M_WORD_UNSEEN',
        'm_word_from_text("missing") == 300 && m_word_from_text("w299") == M_WORD_W299',
        "m_class_name(M_GT_50K)[0] == '>' && m_class_name(M_N_CLASSES) == NULL",
    ]
    body = "".join(f"if (!({check})) return {n};\n" for n, check in enumerate(checks, 1))
    (tmp_path / "main.c").write_text(f'#include "m.h"\nint main(void) {{\n{body}return 0; }}\n')
    output("cc", "-std=c99", *STRICT.split(), "main.c", folder=tmp_path)
    assert subprocess.call([tmp_path / "a.out"]) == 0


def test_float32_cuts_are_exact_for_float32_inputs(tmp_path):
    """0.1f is above the double 0.1, so the nearest float would be the wrong cut."""
    nodes = [Node(0, 0.1, 1, [1, 2]), Node(label=0), Node(label=1)]
    model = lone_model(nodes, [Feature("x")], "ab")
    assert "x->x <= 0.099999994f" in model.emit("c", float32=True)
    assert_agrees(model, "c", tmp_path, {"x": [np.float32(0.1), 0.1]}, float32=True)


def test_a_filled_cell_stays_on_its_side_of_a_float32_cut(tmp_path):
    nodes = [Node(0, 0.1, 1, [1, 2]), Node(label=0), Node(label=1)]
    model = lone_model(nodes, [Feature("x", missing_range=(9.0, 9.0), fill=0.1)], "ab")
    assert raw_answers(model, "c", tmp_path, {"x": [None]}, float32=True) == ["a"]


@pytest.mark.parametrize("job", JOBS[:4])
def test_it_runs_on_a_simulated_atmega328p(job, tmp_path):
    need_tool("simavr")
    options = job[1] | {"float32": True}
    assert_agrees(job[0](), "c", tmp_path, toolchain=need_tool("avr-gcc"), sample=200, **options)


def test_a_device_with_narrow_doubles_refuses_a_file_made_for_wide_ones(tmp_path):
    need_tool("simavr")
    model = balanced(4)
    result = verified(model, write(model, "c", tmp_path), toolchain=need_tool("avr-gcc"))
    assert "--float32" in result.fault


@pytest.mark.parametrize(("layout", "flash_limit"), [("ifs", 1200), ("table", 2500)])
def test_an_accurate_adult_tree_fits_a_small_device(layout, flash_limit, tmp_path):
    need_tool("simavr")
    path, spec = public_table("adult")
    model = treecomp.train(path, **spec, max_leaves=16)
    assert np.mean(model.predict(path) == pd.read_csv(path)[spec["target"]]) >= 0.85
    assert_agrees(model, "c", tmp_path, toolchain=need_tool("avr-gcc"), float32=True, layout=layout)
    output("avr-gcc", "-mmcu=atmega328p", "-std=gnu99", "-Os", "-c", "model.c", folder=tmp_path)
    lines = output("avr-size", "-A", "model.o", folder=tmp_path).splitlines()
    sizes = {line.split()[0]: int(line.split()[1]) for line in lines if line.startswith(".")}
    flash = sum(size for name, size in sizes.items() if name.startswith((".text", ".progmem")))
    assert 0 < flash <= flash_limit
    assert not any(n for name, n in sizes.items() if name.startswith((".data", ".bss", ".rodata")))


def test_single_precision_constants_stop_the_build(tmp_path):
    model, toolchain = balanced(4), f"{need_tool('gcc')} -fsingle-precision-constant"
    result = verified(model, write(model, "c", tmp_path), toolchain=toolchain)
    assert "needs_double_constants" in result.fault
