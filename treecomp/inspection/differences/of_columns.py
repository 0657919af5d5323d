"""How two models differ apart from their trees: in their columns, and how they read a cell."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap

import numpy as np

from treecomp.features import Category, Feature
from treecomp.support.dates import DAY
from treecomp.support.phrases import exact, fine_percent
from treecomp.support.text import quoted
from treecomp.tree import Forest


def classes_of(old: Forest, new: Forest) -> list[Category]:
    """Those of either model."""
    return list(dict.fromkeys([*(old.classes or ()), *(new.classes or ())]))


def are_comparable(old: Forest, new: Forest) -> bool:
    """Whether each column that both read can have one axis for both."""
    return all(starmap(_is_comparable, _shared_columns(old, new)))


def interface_notes(old: Forest, new: Forest) -> Iterator[str]:
    """Changes that a caller of the new model has to know of, whatever the answers."""
    if old.target != new.target:
        yield f"The target was {quoted(old.target)}, and is now {quoted(new.target)}."
    if old.threshold != new.threshold:
        was, now = (
            "unset" if f.threshold is None else fine_percent(f.threshold, 12) for f in (old, new)
        )
        yield f"The threshold was {was}, and is now {now}."
    before, after = _by_name(old), _by_name(new)
    for verb, names in (
        ("also reads", [name for name in after if name not in before]),
        ("no longer reads", [name for name in before if name not in after]),
    ):
        if names:
            yield f"The new model {verb} {', '.join(map(quoted, names))}."
    for one, other in _shared_columns(old, new):
        if one.kind != other.kind and _is_comparable(one, other):
            yield (
                f"Column {quoted(one.name)} was {one.kind}, and is now {other.kind}. "
                "Text that is no number, which one model refuses, is not compared."
            )


def misreadings(old: Forest, new: Forest) -> Iterator[str]:
    """The ways in which the same cell is not the same number or date to both.

    Categories need no such note: each way of spelling one is a place of its axis.
    """
    if old.absent_is_missing != new.absent_is_missing:
        was, now = ("missing" if each.absent_is_missing else "0" for each in (old, new))
        yield f"A cell that a sparse matrix leaves out was {was}, and is now {now}."
    for one, other in _shared_columns(old, new):
        name = quoted(one.name)
        if not _is_comparable(one, other):
            yield f"Column {name} held {_content(one)}, and now holds {_content(other)}."
        elif (one.notation, one.dates) != (other.notation, other.dates):
            texts = (text for each in (one, other) for text in _telling_texts(each))
            readings = ((text, _reading(one, text), _reading(other, text)) for text in texts)
            found = next((each for each in readings if each[1] != each[2]), None)
            such = f": {quoted(found[0])} was {found[1]}, and is now {found[2]}" if found else ""
            yield f"Column {name} is read in another way{such}."


def with_seconds_like(forest: Forest, other: Forest) -> Forest:
    """The same model, but counting seconds where it counts days and the other does not."""
    finer = {name for name, f in _by_name(other).items() if f.dates and f.dates.counts == "seconds"}
    features, is_changed = list(forest.features), np.zeros(len(forest.features) + 1, np.bool_)
    for index, each in enumerate(features):  # the spare last place is LEAF's
        if each.name in finer and each.dates and each.dates.counts == "days":
            features[index] = replace(each, dates=replace(each.dates, counts="seconds"))
            is_changed[index] = True
    if not is_changed.any():
        return forest
    trees = tuple(
        replace(t, cut=np.where(is_changed[t.feature], (np.floor(t.cut) + 1) * DAY - 1, t.cut))
        for t in forest.trees
    )
    return replace(forest, features=tuple(features), trees=trees)


def _shared_columns(old: Forest, new: Forest) -> Iterator[tuple[Feature, Feature]]:
    before, after = _by_name(old), _by_name(new)
    return ((before[name], feature) for name, feature in after.items() if name in before)


def _is_comparable(one: Feature, other: Feature) -> bool:
    return _content(one) == _content(other) or not (one.dates or other.dates)


def _by_name(forest: Forest) -> dict[str, Feature]:
    return {forest.features[index].name: forest.features[index] for index in forest.used}


def _content(feature: Feature) -> str:
    if feature.dates:
        return "times of day" if feature.dates.counts == "clock" else "dates"
    return "categories" if feature.is_categorical else "numbers"


def _telling_texts(feature: Feature) -> list[str]:
    """Cells that only this way of reading takes as it does."""
    if form := feature.dates:
        fields = {"y": "24" if form.short_year else "2024", "m": "03", "d": "02"}
        day = form.separator.join(fields[field] for field in form.order)
        return [day, f"{day} 1:30 PM", "1:30 PM"]
    notation = feature.notation
    numerals = ["2.500", "2,500", f"2{notation.group}500{notation.decimal}5"]
    return [
        *numerals,
        f"{notation.prefix}1{notation.suffix}",
        *(f"{old}1" for old, _ in notation.swaps),
        *map(str, feature.categories[:100]),
    ]


def _reading(feature: Feature, text: str) -> str:
    if feature.is_categorical:
        return [*map(quoted, feature.categories), "missing", "unseen"][feature.code(text)]
    number = feature.stated_number(text)
    return "refused" if number is None else feature.written(number) or exact(number)
