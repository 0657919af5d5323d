"""Says what training read and what it made."""

from treecomp.features import Feature
from treecomp.support.text import counted, quoted
from treecomp.tables.dataset import Dataset
from treecomp.training.fitting import Fitted

_MOST_LISTED = 60


def summarize(dataset: Dataset, fitted: Fitted) -> str:
    tree, features = fitted.forest.tree, dataset.features
    goal = (
        "a number" if dataset.classes is None else counted(len(dataset.classes), "class", "classes")
    )
    names = [quoted(feature.name)[1:-1] for feature in features[:_MOST_LISTED]]
    width = max(map(len, names), default=0)
    lines = [
        f"Read {counted(dataset.n_rows, 'row')}. The target is {quoted(dataset.target)}: {goal}.",
        *(f"  {name:{width}}  {_kind(each)}" for name, each in zip(names, features, strict=False)),
    ]
    if rest := features[_MOST_LISTED:]:
        kinds = [feature.kind for feature in rest]
        tally = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in sorted(set(kinds)))
        lines.append(f"  and {len(rest):,} more: {tally}")
    made = (
        f"Made a tree of {counted(tree.n_leaves, 'leaf', 'leaves')} and depth {tree.depth}, "
        f"which reads {len(fitted.forest.used):,} of {counted(len(features), 'column')}."
    )
    return "\n".join([*lines, *dataset.notes, *fitted.notes, made])


def _kind(feature: Feature) -> str:
    if feature.is_categorical:
        return f"categorical, {counted(len(feature.categories), 'value')}"
    return "numeric" if feature.kind == "numeric" else "left out"
