"""The short name by which generated code and reports say what model they came from."""

import hashlib
import json
from typing import Any

import numpy as np

from treecomp.core.feature_file import reading_fields
from treecomp.tree import Forest

# Deployed files carry fingerprints, so this content and its order never change.
_TREE_ARRAYS = (
    *("feature", "cut", "otherwise", "child_start", "member_start", "members"),
    *("rows", "label", "value_start", "outputs", "values"),
)


def fingerprint(forest: Forest) -> str:
    """Tells models apart. Saving and loading a model does not change it."""
    columns = [(each.name, each.kind, each.categories) for each in forest.features]
    combine = forest.combine
    links = combine.links if combine else ()
    kinds = combine and (" ".join(link.kind for link in links) or "identity")
    head: list[Any] = [columns, forest.target, forest.classes, kinds]
    # What format 2 added counts only where it is set, so a model of format 1 keeps its fingerprint.
    readings = list(map(reading_fields, forest.features))
    if any(readings) or forest.threshold is not None:
        head += [readings, forest.threshold]
    digest = hashlib.sha256(json.dumps(head, sort_keys=True).encode())
    parts: list[Any] = [
        [*(each.missing_range or ()), *([] if each.fill is None else [each.fill])]
        for each in forest.features
    ]
    if combine:
        parts.append([*combine.base, combine.divisor, combine.threshold])
    parts += [getattr(tree, name) for tree in forest.trees for name in _TREE_ARRAYS]
    parts += [tree.probabilities.ravel() for tree in forest.trees if tree.probabilities is not None]
    parts += [
        part for link in links for part in (link.scale, link.shift, *link.xs, *link.ys) if part
    ]
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(np.add(part, 0.0).astype("<f8").tobytes())  # the sum turns -0.0 into 0.0
    return digest.hexdigest()[:16]
