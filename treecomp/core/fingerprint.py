"""The short name by which generated code and reports say what model they came from."""

import hashlib
import json
from typing import Any

import numpy as np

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
    head = [columns, forest.target, forest.classes, combine and combine.link]
    digest = hashlib.sha256(json.dumps(head).encode())
    parts: list[Any] = [
        [*(each.missing_range or ()), *([] if each.fill is None else [each.fill])]
        for each in forest.features
    ]
    if combine:
        parts.append([*combine.base, combine.divisor, combine.threshold])
    parts += [getattr(tree, name) for tree in forest.trees for name in _TREE_ARRAYS]
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(np.add(part, 0.0).astype("<f8").tobytes())  # the sum turns -0.0 into 0.0
    return digest.hexdigest()[:16]
