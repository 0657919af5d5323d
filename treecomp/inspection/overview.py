"""What is said of a model as a whole: its size, how its trees combine, and what training found."""

from collections.abc import Mapping, Sequence

from treecomp.features import Category
from treecomp.support.phrases import (
    MOST_NAMED,
    chance,
    exact,
    fine_percent,
    listing,
    percent,
    printable,
    rounded,
    word,
)
from treecomp.support.text import counted
from treecomp.tree import Forest

_LINKS = {
    "affine": "a scaling and a shift",
    "exp": "the exponential",
    "sigmoid": "the sigmoid",
    "logit": "the logit",
    "softmax": "the softmax",
    "piecewise": "a calibration curve",
    "normalize": "division by their sum",
}
_MOST_PROBABILITIES = 3
_FIGURES = {"auc": "AUC", "rmse": "RMSE", "r2": "R²", "brier": "Brier score"}


def chances_text(forest: Forest, shares: Mapping[int, float], watched: int = 1) -> str:
    """Such as "P(yes) 12.3%": of two classes the watched one, and of more the likeliest."""
    classes = forest.require_classes()
    if len(classes) == 2:
        return chance(classes[watched], shares.get(watched, 0.0))
    likeliest = sorted(shares.items(), key=lambda each: -each[1])[:_MOST_PROBABILITIES]
    return ", ".join(chance(classes[index], share) for index, share in likeliest if share)


def score_names(forest: Forest) -> Sequence[Category]:
    """What each of a forest's scores is for."""
    assert forest.combine
    return forest.classes[-len(forest.combine.base) :] if forest.classes else (forest.target,)


def size_text(forest: Forest) -> str:
    leaves = counted(sum(tree.n_leaves for tree in forest.trees), "leaf", "leaves")
    return f"{counted(len(forest.trees), 'tree')} with {leaves}"


def validation_text(forest: Forest) -> str:
    """Such as "accuracy 86.1%, AUC 0.912". Empty if the model has no such figures."""
    return ", ".join(
        f"{_FIGURES.get(name, printable(name.replace('_', ' ')))} "
        + (percent(figure) if name == "accuracy" else rounded(figure, 3))
        for name, figure in forest.validation.items()
    )


def sum_notes(forest: Forest) -> list[str]:
    """How a forest's amounts become its answer."""
    combine, names = forest.combine, score_names(forest)
    assert combine
    if len(set(combine.base)) == 1:
        start = rounded(combine.base[0])
    else:
        pairs = list(zip(names, combine.base, strict=True))[:MOST_NAMED]
        start = listing([f"{rounded(base)} for {word(name)}" for name, base in pairs], len(names))
    score = f"The score for {word(names[0])}" if len(names) == 1 else "Each class's score"
    division = "" if combine.divisor == 1 else f" The sum is divided by {rounded(combine.divisor)}."
    adding = f"{score} starts at {start}, and each tree adds the amount of one rule.{division}"
    return [adding, *answer_notes(forest), *reading_notes(forest)]


def answer_notes(forest: Forest) -> list[str]:
    """How a forest's scores become its answer."""
    combine, classes = forest.combine, forest.classes
    assert combine
    links = ", then ".join(_LINKS[link.kind] for link in combine.links)
    through = f", put through {links}," if links else ""
    if classes is None:
        return [f"The score{through} is the answer."]
    if len(combine.base) == len(classes):
        return [f"The scores{through} are the probabilities, and the highest is the answer."]
    second = word(classes[1])
    limit = rounded(round(combine.threshold, 12) + 0.0)  # a source may round its way to 1e-16
    deciding = threshold_notes(forest) or [f"The answer is {second} above a score of {limit}."]
    return [f"The score{through} is P({second}).", *deciding]


def threshold_notes(forest: Forest) -> list[str]:
    if forest.threshold is None or not forest.classes:
        return []
    second, limit = word(forest.classes[1]), fine_percent(forest.threshold, 12)
    return [f"The answer is {second} where P({second}) is above the threshold of {limit}."]


def reading_notes(forest: Forest) -> list[str]:
    notes, used = [], [forest.features[index] for index in forest.used]
    if any(each.reads_numbers and each.notation.decimal == "," for each in used):
        notes.append(
            "Numbers here have a decimal point. The model reads text with a decimal comma."
        )
    for feature in used:
        if feature.missing_range and feature.fill is None:
            low, high = map(exact, feature.missing_range)
            span = low if low == high else f"from {low} to {high}"
            notes.append(f"{printable(feature.name)} {span} counts as missing.")
    return notes
