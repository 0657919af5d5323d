"""One rule for each answer of the generated code, under the same number."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category, Feature
from treecomp.inspection.axes import Box, conditions_of
from treecomp.inspection.conditions import Condition
from treecomp.inspection.inspect_options import RuleOptions
from treecomp.inspection.overview import sum_notes
from treecomp.inspection.views import LoneView, View, views_of
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.options import By
from treecomp.support.phrases import percent, printable, rounded, word
from treecomp.support.results import Result, jsonable
from treecomp.support.text import amount, counted
from treecomp.support.threads import thread_count
from treecomp.tables.formulas import as_text
from treecomp.tables.keywords import split_options
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import Forest

NEVER = "never applies: no record meets all of its conditions"
_MARKUP = re.compile(r"[\\`*\[\]|&~$]|<(?! )|(?<![^\W_])_|_(?![^\W_])")


@dataclass
class Rule:
    number: int
    answer: Category  # in a forest: the amount or, of several, the class that gets most
    conditions: tuple[Condition, ...]  # at most one for each column; all must hold
    reachable: bool
    rows: float  # in training; their weight in a weighted model, and 0 if not known
    confidence: float | None  # the share of those that have the rule's answer
    evidence: str
    verdict: str  # the answer in words
    probabilities: dict[Category, float] | None = None  # where rules go by them; 0 is left out
    tree: int | None = None  # in a forest, counting from 0
    amounts: dict[Category, float] | None = None  # what it adds to each of a forest's scores
    support: int | None = None  # the rows of the data that match
    errors: int | None = None  # those among them that the model gets wrong
    rmse: float | None = None  # in place of `errors`, for regression

    def __str__(self) -> str:
        facts = [self.evidence] if self.evidence else []
        if self.confidence is not None and self.probabilities is None:
            facts[0] += f", {percent(self.confidence)}"
        if self.support is not None:
            facts.append(f"in the data {counted(self.support, 'row')}")
        if self.errors is not None:
            facts[-1] += f", {counted(self.errors, 'error')}"
        if self.rmse is not None:
            facts[-1] += f", RMSE {rounded(self.rmse)}"
        tree = "" if self.tree is None else f"tree {self.tree}, "
        head = f"{tree}rule {self.number}: {self.verdict}"
        head += f"  [{'; '.join(facts)}]" if facts else ""
        if self.reachable and self.conditions:
            return f"{head}\n   if " + "\n  and ".join([each.words for each in self.conditions])
        return f"{head}\n  {self.premise}"

    @property
    def premise(self) -> str:
        """The conditions on one line."""
        return (" and ".join(map(str, self.conditions)) or "always") if self.reachable else NEVER


@dataclass(frozen=True, repr=False)
class Rules(Result):
    """Every record matches exactly one rule of each tree. It is a sequence of them."""

    target: str
    n_rules: int  # in the model, before any filter
    weighted: bool
    by: By  # what tells the rules of a lone tree apart
    threshold: float | None
    categories: dict[str, tuple[Category, ...]]  # any other value of these columns is unseen
    notes: tuple[str, ...]
    rules: tuple[Rule, ...]

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __getitem__(self, place: Any) -> Any:
        return self.rules[place]

    def __str__(self) -> str:
        size = counted(self.n_rules, "rule")
        if len(self) < self.n_rules:
            size = f"{len(self):,} of the {size}"
        head = "\n".join([f"{size} for {printable(self.target)}", *self.notes])
        return "\n\n".join([head, *map(str, self.rules)])

    def to_markdown(self) -> str:
        keys, figures = self._keys, self._figures
        header = [*keys, printable(self.target), "conditions", *figures]
        rulers = [*["---:"] * len(keys), "---", "---", *["---:"] * len(figures)]
        lines = [list(map(_escaped, header)), rulers]
        for rule in self.rules:
            cells = [str(getattr(rule, name)) for name in keys.values()]
            cells += [rule.verdict, rule.premise]
            cells += [_FORMATS[name](getattr(rule, name)) for name in figures.values()]
            lines.append(list(map(_escaped, cells)))
        notes = "".join(f"\n{_escaped(note)}\n" for note in self.notes)
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + notes

    def to_csv(self) -> str:
        keys, figures, text = self._keys, self._figures, io.StringIO()
        vectors = [rule.probabilities or rule.amounts or {} for rule in self.rules]
        scores = dict.fromkeys(score for vector in vectors for score in vector)
        kind = "amount for" if "tree" in keys else "probability of"
        writer = csv.writer(text, lineterminator="\r\n")
        titles = [*figures, *(f"{kind} {score}" for score in scores)]
        writer.writerow([*keys, "prediction", "conditions", *titles])
        for rule, vector in zip(self.rules, vectors, strict=True):
            answer = as_text(rule.answer) if isinstance(rule.answer, str) else rule.answer
            numbers = [getattr(rule, name) for name in figures.values()]
            numbers += [vector.get(score, 0.0) for score in scores]
            row = [*(getattr(rule, name) for name in keys.values()), answer, as_text(rule.premise)]
            writer.writerow(row + ["" if each is None else word(each) for each in numbers])
        return text.getvalue()

    def to_dict(self) -> dict[str, Any]:
        distinct = {id(each): each for rule in self.rules for each in rule.conditions}
        converted = {key: condition.to_dict() for key, condition in distinct.items()}
        rules = [
            vars(rule)
            | {"answer": jsonable(rule.answer), "rmse": jsonable(rule.rmse)}
            | {"probabilities": jsonable(rule.probabilities), "amounts": jsonable(rule.amounts)}
            | {"conditions": [converted[id(each)] for each in rule.conditions]}
            for rule in self.rules
        ]
        return Result.to_dict(replace(self, rules=())) | {"rules": rules}

    @property
    def _keys(self) -> dict[str, str]:
        """The fields that name a rule, by their titles."""
        in_forest = self.rules and self.rules[0].tree is not None
        return {"tree": "tree", "rule": "number"} if in_forest else {"rule": "number"}

    @property
    def _figures(self) -> dict[str, str]:
        """The figures that some rule has, by their titles."""
        names = [name for name in _FORMATS if any(getattr(r, name) is not None for r in self.rules)]
        return {"weight" if name == "rows" and self.weighted else name: name for name in names}


_FORMATS: dict[str, Any] = {
    "rows": amount,
    "confidence": percent,
    "support": "{:,}".format,
    "errors": "{:,}".format,
    "rmse": lambda rmse: "-" if rmse is None else rounded(rmse),
}


def list_rules(forest: Forest, data: Any = None, **options: Unpack[RuleOptions]) -> Rules:
    own, reading = split_options(options, RuleOptions, data)
    wanted = _class_named(forest, own["label"]) if "label" in own else None
    views = list(views_of(forest, own.get("by")))
    by_tree = [
        [_rule(view, node, box) for node, _, box in view.sieve.walk() if view.rule[node]]
        for view in views
    ]
    notes = views[0].notes if isinstance(views[0], LoneView) else sum_notes(forest)
    if data is not None:
        notes += _count_rows(views, by_tree, data, own.get("target"), reading)
    if wanted is not None:
        for view, rules in zip(views, by_tree, strict=True):
            numbers = {view.rule[leaf] for leaf, label in view.favoured() if label == wanted}
            rules[:] = [rule for rule in rules if rule.number in numbers]
    rules = [rule for rules in by_tree for rule in rules]
    if "top" in own:
        rules.sort(key=lambda rule: -(rule.rows if rule.support is None else rule.support))
        del rules[own["top"] :]
    used = (forest.features[index] for index in forest.used)
    return Rules(
        target=forest.target,
        n_rules=sum(view.tree.n_leaves for view in views),
        weighted=forest.weighted,
        by=views[0].by,
        threshold=forest.threshold,
        categories={each.name: each.categories for each in used if each.is_categorical},
        notes=tuple(notes),
        rules=tuple(rules),
    )


def _rule(view: View, leaf: int, box: Box) -> Rule:
    number, conditions, reachable = view.rule[leaf], conditions_of(box), all(box.values())
    rows, words = view.rows[leaf], (view.evidence(leaf), view.verdict(leaf))
    if isinstance(view, LoneView):
        answer, confidence = view.answers[leaf], view.confidence(leaf)
        shares = view.by_class(view.shares(leaf)) if view.by == "probability" else None
        return Rule(number, answer, conditions, reachable, rows, confidence, *words, shares)
    amounts = view.named_amounts(leaf)
    is_number = view.output is not None or not amounts
    answer = view.numbers[leaf] if is_number else max(amounts, key=amounts.__getitem__)
    return Rule(
        number, answer, conditions, reachable, rows, None, *words, None, view.index, amounts
    )


def _class_named(forest: Forest, label: Category) -> int:
    if forest.classes is None:
        raise TreecompError("a regression model has no classes to filter its rules by")
    code = Feature("", "categorical", forest.classes).code(label)
    if code >= len(forest.classes):
        raise no_such("class", label, forest.classes)
    return code


def _count_rows(
    views: list[View], by_tree: list[list[Rule]], data: Any, target: Any, reading: ReadOptions
) -> list[str]:
    """Fills in each rule's support and, where the rows have labels, its errors. Gives notes."""
    from treecomp.inspection.rows import read_rows, rereadable, rule_numbers
    from treecomp.scoring.predictor import Predictor
    from treecomp.tables.binding import read_labelled

    forest, (data, reading) = views[0].forest, rereadable(data, reading)
    rows = read_rows(forest, data, reading)
    for view, rules in zip(views, by_tree, strict=True):
        sizes = np.bincount(rule_numbers(view, *rows) - 1, minlength=len(rules))
        for rule, support in zip(rules, sizes.tolist(), strict=True):
            rule.support = support
    try:
        dataset = read_labelled(forest, data, target, **reading)
    except TreecompError as error:  # the other columns were just read, so the labels are at fault
        if target is not None:
            raise
        return [f"Errors are not counted ({printable(str(error))})."]
    answers = Predictor(forest).answers(dataset.columns, dataset.n_rows, thread_count(None))
    losses = answers != dataset.labels if forest.classes else (answers - dataset.labels) ** 2
    for view, rules in zip(views, by_tree, strict=True):
        places = rule_numbers(view, dataset.columns, dataset.n_rows) - 1
        totals, sizes = (np.bincount(places, each, len(rules)) for each in (losses, None))
        for rule, total, size in zip(rules, totals.tolist(), sizes.tolist(), strict=True):
            if forest.classes:
                rule.errors = int(total)
            else:
                rule.rmse = (total / size) ** 0.5 if size else None
    return []


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
