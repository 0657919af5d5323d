"""Generated Python, JavaScript and C read each raw cell as the model does."""

import ctypes
import datetime
import enum
import json
import math
import random
import subprocess
from dataclasses import replace
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.backends import STRICT, load_python, lone_model
from tests.support import need_tool, reference
from treecomp.core.build import Node
from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import MISSING_WORDS, Notation


class Word(str, enum.Enum):  # noqa: UP042 (the older form prints as "Word.RED")
    RED = "red"


def categorical(*categories, **reading):
    return Feature("v", "categorical", categories, **reading)


TEXTS = [*MISSING_WORDS, " ", "NA", " n/a ", "None", "red", "Red", " RED\t", "\xa0red\xa0", "RENT",
    "rent", " Rent", "k", "K", " k", "no", "NO", "Zürich", "zu\u0308rich", "ZÜRICH", "a\xa0b",
    "A B", "1", "1.0", " 1 ", "01", "+1", "1e0", "1_0", "2.5", ".1", "1.", "-0", "0x1", "1e",
    "1e+", "--1", "true", "FALSE", "inf", "-Infinity", "1e999", str(2**53 + 1), f"{2**53}.0",
    "1e20", "valueOf", "1,5", "1,000", "1.000", "0,100", "1,00,000", "1,000,00", "1,00,000,000",
    "1,000.5", "1.000,5", "1,000e1", "1 000", "1\xa0000,5", ",", "$1", "-$1", "$-1", "-$-1", "$ 1",
    "$", "($1,000)", "−1", "1 %", "1%", "%", "2024-05-06", "2024-05-06T00:00:00", "2024-5-6 1:02",
    "2024-02-29", "2023-02-29", "1900-02-29", "0000-01-01", "0001-01-01", "2024-13-01", "6/5/24",
    "6/5/69", "06/05/2024", "6 May 2024", "5.6.2024 12:30 AM", "5.6.2024 1:30pm +01", "14:30",
    "5.6.2024 13:30 PM", "2024-05-06 23:59:59.9-0530", "2024-05-06T00:10+01:00", "2024-05-06 24:00",
    "2024-05-06T10:00Z", "1969-12-31 23:59:59", "2024-05-06 10", "9:05:07", "9:5",
    "-0.5"]  # fmt: skip
PORTABLE = [*TEXTS, None, math.nan, 0, 1, 2, -0.0, 1.0, 2.5, 0.1, 1e20, True, False, math.inf]
PYTHON_ONLY = [pd.NA, pd.NaT, np.float32("nan"), np.float32(0.1), np.float64(2.5), np.int8(1),
    np.True_, np.str_("red"), b"red", Decimal("0.1"), Word.RED, 2**53, 2**53 + 1, 10**400,
    np.float64(2**53), datetime.date(2024, 5, 6), pd.Timestamp("2024-05-06"),
    np.datetime64("2024-05-06", "ns"), datetime.time(14, 30)]  # fmt: skip
ACCOUNTS = Notation(".", ",", "$", swaps=(("−", "-"), ("(", "-"), (")", "")))
COLUMNS = [
    Feature("v"),
    Feature("v", missing_range=(0.0, 0.1)),
    Feature("v", missing_range=(0.0, 0.0), fill=2.5),
    Feature("v", notation=ACCOUNTS),
    Feature("v", notation=Notation(",", ".")),
    Feature("v", notation=Notation(",", " ", suffix="%", swaps=(("\xa0", " "),))),
    Feature("v", dates=DateForm(order="dmy", separator="/", short_year=True)),
    Feature("v", dates=DateForm(order="dmy", separator=" ", swaps=(("May", "5"),))),
    Feature("v", dates=DateForm("seconds", "mdy", ".", twelve_hour=True)),
    Feature("v", dates=DateForm("clock")),
    categorical("blue", "no", "red"),
    categorical("None", "nan", "red"),
    categorical("K", "RENT", "Zürich", "a b", "k", "rent"),
    categorical("RENT", "no", spellings=(("NO", 1), ("?", 0), ("k", 2))),
    categorical("NA", "red", missing_as=0),
    categorical("NA", "red", exact=True),
    categorical("2024-05-06", "red"),
    categorical("01", "1", "2.5", "FALSE"),
    categorical(0, 1, 10),
    categorical(1, 1000, notation=ACCOUNTS),
    categorical(1.5, 1000.5, notation=Notation(",", " ")),
    categorical(0, 1, 2, truncates=True),
    categorical(False, True),
    categorical(0.1, 2.5, 1e20),
    categorical(2**53, 2**53 + 1),
]


def telling_models(feature):
    """Trees whose label shows how a value was read, with and without a number beside it."""
    if feature.is_categorical:
        for listed in (feature.missing_code, feature.unseen_code):
            for beside in (False, True):
                nodes = [Node(0, otherwise=listed, children=list(range(1, listed + 2)))]
                nodes += [
                    Node(members=[code] * (code < listed), label=code) for code in range(listed + 1)
                ]
                if beside:
                    nodes[1].feature, nodes[1].children = 1, [len(nodes), len(nodes) + 1]
                    nodes += [Node(label=0), Node(label=1)]
                yield lone_model(nodes, [feature, Feature("w")], range(listed + 1))
        return
    numbers = {feature.stated_number(cell) for cell in TEXTS} - {None}
    cuts = sorted({cut for n in numbers if n == n for cut in (n, n - 1, math.inf)})
    nodes = []
    for label, cut in enumerate(cuts):
        nodes += [Node(0, cut + 0.0, 1, [len(nodes) + 1, len(nodes) + 2]), Node(label=label)]
    yield lone_model([*nodes, Node(label=len(cuts))], [feature, Feature("w")], range(len(cuts) + 1))


def outcome(predict, value, w=None):
    try:
        return predict({"v": value, "w": w})
    except ValueError:
        return "refused"


def expected(model, value, unknown, w=None):
    forest = model.forest
    return outcome(lambda record: forest.answer(forest.read(record, unknown))[0], value, w)


@pytest.mark.parametrize("feature", COLUMNS)
def test_python_reads_raw_values_as_the_reference_walk_does(feature):
    for model in telling_models(feature):
        for unknown, layout in (("fallback", "ifs"), ("error", "table")):
            predict = load_python(model, unknown=unknown, layout=layout)["predict"]
            for value in PORTABLE + PYTHON_ONLY:
                for w in (None, 1):
                    right = expected(model, value, unknown, w)
                    is_left_to_float = value.__class__ is np.datetime64 or str(value) == "1_0"
                    if not (right == "refused" and is_left_to_float):
                        assert outcome(predict, value, w) == right, repr(value)


def node(script, folder):
    (folder / "main.mjs").write_text(script)
    return json.loads(subprocess.check_output([need_tool("node"), "main.mjs"], cwd=folder))


def test_javascript_reads_raw_values_as_the_reference_walk_does(tmp_path):
    jobs = [
        (model, unknown)
        for feature in COLUMNS
        for model in telling_models(feature)
        for unknown in ("fallback", "error")
    ]
    for index, (model, unknown) in enumerate(jobs):
        layout = "table" if index % 3 == 0 else "ifs"
        model.write(tmp_path / f"m{index}.mjs", unknown=unknown, layout=layout)
    own = f"undefined, 1n, {2**53 + 1}n, new Date('2024-05-06')"
    found = node(
        f"""const values = [...{json.dumps(PORTABLE)}, {own}], all = [];
        for (let index = 0; index < {len(jobs)}; index++) {{
          const {{ predict }} = await import(`./m${{index}}.mjs`);
          all.push(values.map((v) => {{
            try {{ return predict({{ v, w: null }}); }} catch {{ return "refused"; }}
          }}));
        }}
        console.log(JSON.stringify(all));""",
        tmp_path,
    )
    values = [*PORTABLE, None, 1, 2**53 + 1, datetime.datetime(2024, 5, 6)]
    for (model, unknown), answers in zip(jobs, found, strict=True):
        for value, answer in zip(values, answers, strict=True):
            assert answer == expected(model, value, unknown), (model.forest.features[0], value)


def c_reader(feature, folder, name="m"):
    """The text helper, built strictly: from text to a code, a number, or None for a refusal."""
    next(telling_models(feature)).write(folder / f"{name}.c")
    build = [need_tool("cc"), "-std=c99", *STRICT.split(), "-shared", "-fPIC"]
    subprocess.run([*build, f"{name}.c", "-o", f"{name}.so"], cwd=folder, check=True)
    helper = ctypes.CDLL(str(folder / f"{name}.so"))[f"{name}_v_from_text"]
    number = ctypes.c_double()
    if feature.is_categorical:
        helper.restype = ctypes.c_uint8
        return lambda text: helper(None if text is None else text.encode())
    return lambda text: (
        number.value
        if helper(None if text is None else text.encode(), ctypes.byref(number))
        else None
    )


@pytest.mark.parametrize("feature", COLUMNS)
def test_c_reads_text_as_the_reference_walk_does(feature, tmp_path):
    read = c_reader(feature, tmp_path)
    for text in (*TEXTS, None):
        if feature.is_categorical:
            code = read(text)
            assert (feature.blank_code if code == feature.missing_code else code) == feature.code(
                text
            ), text
        else:
            number = feature.stated_number(text)
            assert read(text) == number or repr(read(text)) == repr(number), text


def test_c_finds_the_nearest_double_without_its_library(tmp_path):
    read, rng = c_reader(Feature("v"), tmp_path), random.Random(0)
    doubles = np.frombuffer(rng.randbytes(8 * 300), np.float64).tolist()
    doubles += [5e-324, 2.2250738585072014e-308, 1.0, 2.0**53, 1e23, 0.1]
    texts = ["1.7976931348623157e308", "1.7976931348623158e308", "1.7976931348623159e308"]
    texts += ["2.4703282292062327e-324", "2.4703282292062328e-324", "0e999999999999", "9" * 3000]
    for each in filter(math.isfinite, doubles):
        with localcontext(prec=2000):
            halfway = f"{(Decimal(each) + Decimal(math.nextafter(each, 0))) / 2:f}"
        more = f"{halfway}{'' if '.' in halfway else '.'}{'0' * 900}1"
        texts += (repr(each), halfway, more, f"{rng.uniform(-1e4, 1e4):.{rng.randrange(18)}f}")
    assert [text for text in texts if read(text) != float(text)] == []


@pytest.mark.parametrize("language", ["python", "c", "javascript"])
def test_a_cut_on_dates_is_written_as_a_date(language):
    nodes = [Node(0, 19783.0, 1, [1, 2]), Node(label=0), Node(label=1)]
    text = lone_model(nodes, [Feature("signup", dates=DateForm())], "ab").emit(language)
    assert any("signup <= " in line and "2024-03-01" in line for line in text.splitlines())


def test_decimal_makes_code_for_text_with_the_other_mark(tmp_path):
    nodes = [Node(0, 2020.0, 1, [1, 2]), Node(label=0), Node(label=1)]
    model = lone_model(nodes, [Feature("v")], ["lo", "hi"])
    assert load_python(model)["predict"]({"v": "2.500"}) == "lo"
    assert load_python(model, decimal=",")["predict"]({"v": "2.500"}) == "hi"
    model.write(tmp_path / "m.py", decimal=",")
    assert treecomp.verify(model, tmp_path / "m.py").ok


def test_code_finds_the_columns_whose_spaces_lightgbm_dropped(tmp_path):
    features = [Feature("net_worth"), Feature("home_town", "categorical", ("a", "b"))]
    nodes = [Node(0, 0.5, 1, [1, 2]), Node(label=0), Node(1, otherwise=1, children=[3, 4])]
    forest = lone_model([*nodes, Node(members=[0], label=1), Node(label=2)], features, "xyz").forest
    model, record = (
        treecomp.Model(replace(forest, origin="lightgbm")),
        {"net worth": 1, "home town": "a"},
    )
    predict = load_python(model)["predict"]
    assert predict(record) == reference(model, record)[0] == "y"
    with pytest.raises(KeyError, match="home_town"):
        predict({"net worth": 1})
    model.write(tmp_path / "m.mjs")
    script = f"console.log(JSON.stringify((await import('./m.mjs')).predict({json.dumps(record)})))"
    assert node(script, tmp_path) == "y"
