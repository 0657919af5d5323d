"""The model file: versioned JSON, checked on load. docs/model-format.md describes it."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from treecomp.core.build import starts_of
from treecomp.core.feature_file import feature_fields, read_feature
from treecomp.core.fields import INFINITIES, float_field, int_field, list_field
from treecomp.core.validate import check_forest
from treecomp.support.errors import TreecompError
from treecomp.tree import Combine, Floats, Forest, Link, Tree, added_since_version_1, links_named

FORMAT = "treecomp"
VERSION = 2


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
        "combine": forest.combine and _combine_fields(forest.combine),
        "threshold": forest.threshold,
        "validation": dict(forest.validation),
        "absent_is_missing": forest.absent_is_missing,
    }
    features = ",\n".join(f"  {_compact(feature_fields(each))}" for each in forest.features)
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
        if type(version) is not int or version < 1:
            raise ValueError("it has no valid format version")
        if version == 1:
            _from_version_1(document)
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


def _combine_fields(combine: Combine) -> dict[str, Any]:
    links = [{name: each for name, each in asdict(link).items() if each} for link in combine.links]
    return {**asdict(combine), "links": links}


def _tree_fields(tree: Tree) -> dict[str, Any]:
    fields = {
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
    if tree.probabilities is not None:
        fields["probabilities"] = _short_numbers(tree.probabilities.ravel())
    return fields


def _short_numbers(numbers: Floats) -> Any:
    cells = numbers.astype(object)
    whole = (np.abs(numbers) < 2**53) & (numbers == np.floor(numbers))
    cells[whole] = numbers[whole].astype(np.int64)
    for word, infinity in INFINITIES.items():
        cells[numbers == infinity] = word
    return cells.tolist()


def _from_version_1(document: dict[str, Any]) -> None:
    document.update(added_since_version_1(document["origin"]))
    if (combine := document["combine"]) is not None:
        combine["links"] = [{"kind": link.kind} for link in links_named(combine["link"])]


def _forest(document: dict[str, Any]) -> Forest:
    threshold = document["threshold"]
    return Forest(
        features=tuple(map(read_feature, list_field(document, "features"))),
        target=document["target"],
        classes=None if document["classes"] is None else tuple(list_field(document, "classes")),
        trees=tuple(map(_tree, list_field(document, "trees"))),
        combine=None if document["combine"] is None else _combine(document["combine"]),
        origin=document["origin"],
        weighted=document["weighted"],
        target_position=document["target_position"],
        threshold=None if threshold is None else float(threshold),
        validation={name: float(figure) for name, figure in dict(document["validation"]).items()},
        absent_is_missing=document["absent_is_missing"],
    )


def _combine(fields: dict[str, Any]) -> Combine:
    return Combine(
        tuple(float_field(fields, "base").tolist()),
        float(fields["divisor"]),
        tuple(map(_link, list_field(fields, "links"))),
        float(fields["threshold"]),
    )


def _link(fields: dict[str, Any]) -> Link:
    def numbers(entries: Any) -> tuple[float, ...]:
        return tuple(float_field({"links": entries}, "links").tolist())

    kind = fields["kind"]
    scale, shift = (numbers(fields.get(name, [])) for name in ("scale", "shift"))
    xs, ys = (tuple(map(numbers, fields.get(name, []))) for name in ("xs", "ys"))
    return Link(kind, scale, shift, xs, ys)


def _tree(fields: dict[str, Any]) -> Tree:
    tree = Tree(
        feature=int_field(fields, "feature"),
        cut=float_field(fields, "cut"),
        otherwise=int_field(fields, "otherwise"),
        child_start=starts_of(int_field(fields, "n_children"), first=1),
        member_start=starts_of(int_field(fields, "n_members")),
        members=int_field(fields, "members"),
        rows=float_field(fields, "rows"),
        label=int_field(fields, "label"),
        value_start=starts_of(int_field(fields, "n_values")),
        outputs=int_field(fields, "outputs"),
        values=float_field(fields, "values"),
    )
    if "probabilities" not in fields:
        return tree
    return replace(
        tree, probabilities=float_field(fields, "probabilities").reshape(tree.n_leaves, -1)
    )
