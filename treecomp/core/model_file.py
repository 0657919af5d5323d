"""The model file: versioned JSON, checked on load. docs/model-format.md describes it."""

import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from treecomp.core.build import starts_of
from treecomp.core.validate import check_forest
from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.tree import Combine, Floats, Forest, Ints, Tree

FORMAT = "treecomp"
VERSION = 1
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}  # JSON has no literal for them


def dumps(forest: Forest) -> str:
    """One line for each field, feature and node array, so that the file can be skimmed."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "origin": forest.origin,
        "target": forest.target,
        "target_position": forest.target_position,
        "classes": forest.classes,
        "weighted": forest.weighted,
        "combine": forest.combine and asdict(forest.combine),
    }
    features = ",\n".join(f"  {_compact(_feature_fields(each))}" for each in forest.features)
    trees = ",\n".join(f"  {{\n{_lines(_tree_fields(each), '   ')}\n  }}" for each in forest.trees)
    return (
        f'{{\n{_lines(head, " ")},\n "features": [\n{features}\n ],\n "trees": [\n{trees}\n ]\n}}\n'
    )


def loads(text: str, source: object = "the model") -> Forest:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TreecompError(f"{source} is damaged, or is not a model file: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TreecompError(
            f"{source} is not a treecomp model file; `treecomp train -o FILE.json` makes one, "
            "and `treecomp convert` makes one from another library's model"
        )
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise TreecompError(
            f"{source} has format version {version}, which is newer than this treecomp reads "
            f"({VERSION}); upgrade treecomp"
        )
    try:
        if version != VERSION:
            raise ValueError("it has no valid format version")
        forest = _forest(document)
        check_forest(forest)
    except KeyError as error:
        raise TreecompError(f"{source} is damaged: the field {error} is missing") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise TreecompError(f"{source} is damaged: {error}") from None
    return forest


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _lines(fields: dict[str, Any], indent: str) -> str:
    return ",\n".join(f'{indent}"{name}": {_compact(value)}' for name, value in fields.items())


def _feature_fields(feature: Feature) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": feature.name, "kind": feature.kind}
    if feature.is_categorical:
        fields["categories"] = feature.categories
    if feature.missing_range:
        fields["missing_range"] = feature.missing_range
    if feature.fill is not None:
        fields["fill"] = feature.fill
    return fields


def _tree_fields(tree: Tree) -> dict[str, Any]:
    return {
        "feature": tree.feature.tolist(),
        "cut": _short_numbers(tree.cut),
        "otherwise": tree.otherwise.tolist(),
        "n_children": np.diff(tree.child_start).tolist(),
        "n_members": np.diff(tree.member_start).tolist(),
        "members": tree.members.tolist(),
        "rows": _short_numbers(tree.rows),
        "label": tree.label.tolist(),
        "n_values": np.diff(tree.value_start).tolist(),
        "outputs": tree.outputs.tolist(),
        "values": _short_numbers(tree.values),
    }


def _short_numbers(numbers: Floats) -> Any:
    cells = numbers.astype(object)
    whole = (np.abs(numbers) < 2**53) & (numbers == np.floor(numbers))
    cells[whole] = numbers[whole].astype(np.int64)
    for word, infinity in _INFINITIES.items():
        cells[numbers == infinity] = word
    return cells.tolist()


def _forest(document: dict[str, Any]) -> Forest:
    combine = document["combine"]
    return Forest(
        features=tuple(map(_feature, _list(document, "features"))),
        target=document["target"],
        classes=None if document["classes"] is None else tuple(_list(document, "classes")),
        trees=tuple(map(_tree, _list(document, "trees"))),
        combine=None
        if combine is None
        else Combine(
            tuple(_floats(combine, "base").tolist()),
            float(combine["divisor"]),
            combine["link"],
            float(combine["threshold"]),
        ),
        origin=document["origin"],
        weighted=document["weighted"],
        target_position=document["target_position"],
    )


def _feature(fields: dict[str, Any]) -> Feature:
    return Feature(
        fields["name"],
        fields["kind"],
        tuple(_list(fields, "categories")) if "categories" in fields else (),
        tuple(_floats(fields, "missing_range").tolist()) if "missing_range" in fields else None,
        float(fields["fill"]) if "fill" in fields else None,
    )


def _tree(fields: dict[str, Any]) -> Tree:
    return Tree(
        feature=_ints(fields, "feature"),
        cut=_floats(fields, "cut"),
        otherwise=_ints(fields, "otherwise"),
        child_start=starts_of(_ints(fields, "n_children"), first=1),
        member_start=starts_of(_ints(fields, "n_members")),
        members=_ints(fields, "members"),
        rows=_floats(fields, "rows"),
        label=_ints(fields, "label"),
        value_start=starts_of(_ints(fields, "n_values")),
        outputs=_ints(fields, "outputs"),
        values=_floats(fields, "values"),
    )


def _list(fields: dict[str, Any], name: str) -> list[Any]:
    entries = fields[name]
    if not isinstance(entries, list):
        raise TypeError(f'"{name}" is not a list')
    return entries


def _ints(fields: dict[str, Any], name: str) -> Ints:
    entries = _list(fields, name)
    if not set(map(type, entries)) <= {int}:
        raise TypeError(f'"{name}" must hold whole numbers')
    return np.array(entries, np.int32)


def _floats(fields: dict[str, Any], name: str) -> Floats:
    entries = _list(fields, name)
    types = set(map(type, entries))
    if str in types:
        entries = [_INFINITIES.get(each) if type(each) is str else each for each in entries]
        types = set(map(type, entries))
    if not types <= {int, float}:
        raise TypeError(f'"{name}" must hold numbers')
    return np.array(entries, np.float64)
