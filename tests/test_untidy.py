"""Every back end gives one answer for the raw cells of untidy tables, and refuses none."""

import csv
import datetime as dt
import random
import unicodedata
from functools import cache

import pandas as pd
import pytest

import treecomp
from tests.backends import BACK_ENDS, THOROUGH, assert_agrees, raw_answers
from tests.support import public, reference

SLOW_TO_BUILD = ("spark", "java", "rust", "go")
SEEDS = range(12 if THOROUGH else 2)
NOTHING = ["", " ", "NA", "n/a", "NULL", "None", "nan", "?", "#N/A"]
WORDS = ["rent", "Own home", "Zürich", "Éire", "Москва", "straße", "k", "K", "it's", "青绿", "3+"]
DATES = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%d-%b-%Y", "%Y年%m月%d日"]
TIMES = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f+02:00", "%m/%d/%Y %I:%M %p", "%H:%M", "%I:%M%p"]


def padded(rng, text):
    return rng.choice(["", "", " ", "  ", "\xa0"]) + text + rng.choice(["", "", " ", "\xa0"])


def word(rng, text):
    if len(text) > 2:
        text = rng.choice([str, str.upper, str.lower, str.title, str.swapcase])(text)
    text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
    return padded(rng, text.replace(" ", rng.choice(" \xa0")))


def amounts(rng, mark, dresses, groups):
    dress, group = rng.choice(dresses), rng.choice(groups)
    minus = rng.choice(["-{}", "−{}", "({})"])

    def written(number):
        digits = f"{abs(number):_.2f}".replace(".", mark).replace("_", rng.choice([group, ""]))
        text = dress.format(digits)
        return padded(rng, minus.format(text) if number < 0 else text)

    return [rng.uniform(-1, 1) * 10 ** (2 + at) for at in range(6)], written, NOTHING


def moments(rng, forms):
    form, start = rng.choice(forms), dt.datetime(1969, 1, 13)
    values = [start + dt.timedelta(rng.randrange(400) + 400 * at, 13_000 * at) for at in range(6)]
    return [start, *values[1:]], lambda moment: padded(rng, moment.strftime(form)), NOTHING


def columns_for(rng, mark):
    """For each column: its values, a function that writes one, and its ways to have none."""
    groups = [",", "'", " "] if mark == "." else [".", "\u202f", "’"]

    def flag(value):
        return padded(rng, rng.choice([str(value), f"{value}{mark}0", str(bool(value)).upper()]))

    return {
        "word": (rng.sample(WORDS, 8), lambda text: word(rng, text), ["", " "]),
        "region": (["EU", "NA", "AP"], lambda text: padded(rng, text), []),
        "switch": (["true", "false"], lambda text: word(rng, text), [""]),
        "flag": ([0, 1], flag, NOTHING),
        "code": (["007", "7", "070"], lambda text: padded(rng, text), [""]),
        "long": ([10**17 + last for last in range(3)], lambda n: padded(rng, str(n)), [""]),
        "float": ([rng.random() for _ in range(6)], lambda n: repr(n).replace(".", mark), NOTHING),
        "number": amounts(rng, mark, ["{}"], groups),
        "price": amounts(rng, mark, ["${}", "{} €", "USD {}", "£ {}"], groups),
        "share": amounts(rng, mark, ["{}%", "{} kg", "{}°C"], groups),
        "day": moments(rng, DATES),
        "moment": moments(rng, TIMES),
    }


@cache
def untidy(seed):
    """Each row differs from a usual one in one column, and its label says how."""
    rng = random.Random(seed)
    columns, rows = columns_for(rng, ".,"[seed % 2]), []
    for name, (values, written, nothings) in columns.items():
        cells = [(written(value), at) for at, value in enumerate(values) for _ in range(4)]
        for cell, at in [*cells, *((nothing, "missing") for nothing in nothings)]:
            usual = {other: write(own[0]) for other, (own, write, _) in columns.items()}
            rows.append(usual | {name: cell, "y": f"{name} {at}" if at else "usual"})
    rng.shuffle(rows)
    return pd.DataFrame(rows, dtype=object)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def train(seed, source):
        path = tmp_path_factory.mktemp("untidy") / "table.csv"
        untidy(seed).to_csv(path, sep=",;"[seed % 2], index=False, quoting=csv.QUOTE_MINIMAL)
        data = path if source == "file" else untidy(seed)
        return treecomp.train(data, algorithm="id3", numeric=["day", "moment"]), path

    return train


@pytest.mark.parametrize("source", ["file", "frame"])
@pytest.mark.parametrize("seed", range(12))
def test_files_frames_and_records_get_the_true_labels(trained, seed, source):
    (model, path), frame = trained(seed, source), untidy(seed)
    records, labels = frame.to_dict("records"), frame["y"].tolist()
    assert len(model.forest.used) == len(frame.columns) - 1
    for data in (path, frame, frame.astype(str), records):
        assert model.predict(data, unknown="error").tolist() == labels
    assert [reference(model, record)[0] for record in records] == labels
    assert list(map(model.predict_one, records)) == labels


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_generated_code_gets_the_true_labels(trained, seed, back_end, tmp_path):
    frame, sources = untidy(seed), ("file", "frame")
    for source in [sources[seed % 2]] if back_end in SLOW_TO_BUILD else sources:
        model = trained(seed, source)[0]
        assert raw_answers(model, back_end, tmp_path, frame.to_dict("list")) == frame["y"].tolist()


PUBLISHED = {
    "adult.data": None,
    "titanic.csv": "Survived",
    "watermelon3_0_Ch.csv": None,
    "agaricus-lepiota.data": "x0",
    "bank-additional.csv": None,
    "datingTestSet.txt": None,
    "datingTestSet2.txt": None,
    "lenses.txt": None,
    "winequality-red.csv": None,
}


@cache
def published(name):
    path = public("as-published", name)
    return treecomp.train(path, PUBLISHED[name], algorithm="id3", max_leaves=60), path


@pytest.mark.parametrize(
    ("name", "back_end"),
    [
        (name, back_end)
        for place, name in enumerate(PUBLISHED)
        for back_end in BACK_ENDS
        if THOROUGH or place == 0 or back_end not in SLOW_TO_BUILD
    ],
)
def test_a_table_as_published_gets_one_answer(name, back_end, tmp_path):
    model, path = published(name)
    assert_agrees(model, back_end, tmp_path, path, sample=1)


def test_every_published_table_is_listed():
    assert {path.name for path in public("as-published").iterdir() if path.is_file()} == {
        *PUBLISHED
    }
