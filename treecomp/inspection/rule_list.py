"""One rule for each answer of the generated code, under the same number."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category, Feature
from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Addend, Digest, ReadableTree, readable_trees
from treecomp.inspection.inspect_options import RuleOptions
from treecomp.inspection.overview import score_names, sum_notes
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.options import By
from treecomp.support.phrases import percent, printable, rounded, word
from treecomp.support.results import Result, jsonable
from treecomp.support.text import amount, counted
from treecomp.support.threads import thread_count
from treecomp.tables.formulas import as_text
from treecomp.tables.keywords import split_options
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import Forest, Ints

_NEVER = "never applies: no record meets all of its conditions"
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
            return f"{head}\n   if " + "\n  and ".join(map(str, self.conditions))
        return f"{head}\n  {self.premise}"

    @property
    def premise(self) -> str:
        """The conditions on one line."""
        return (" and ".join(map(str, self.conditions)) or "always") if self.reachable else _NEVER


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
        def cells(rule: Rule) -> list[str]:
            figures = (_FORMATS[name](getattr(rule, name)) for name in names)
            return [
                *(str(getattr(rule, key)) for key in keys),
                rule.verdict,
                rule.premise,
                *figures,
            ]

        keys, names = self._keys, self._figures
        header = [*keys.values(), printable(self.target), "conditions", *map(self._title, names)]
        rulers = [*["---:"] * len(keys), "---", "---", *["---:"] * len(names)]
        lines = [map(_escaped, header), rulers, *(map(_escaped, cells(r)) for r in self.rules)]
        notes = "".join(f"\n{_escaped(note)}\n" for note in self.notes)
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + notes

    def to_csv(self) -> str:
        def vector(rule: Rule) -> dict[Category, float]:
            return rule.probabilities or rule.amounts or {}

        keys, names, text = self._keys, self._figures, io.StringIO()
        scores = list(dict.fromkeys(score for rule in self.rules for score in vector(rule)))
        kind = "amount for" if "tree" in keys else "probability of"
        writer = csv.writer(text, lineterminator="\r\n")
        header = [*keys.values(), "prediction", "conditions", *map(self._title, names)]
        writer.writerow([*header, *(f"{kind} {score}" for score in scores)])
        for rule in self.rules:
            answer = as_text(rule.answer) if isinstance(rule.answer, str) else rule.answer
            numbers = [getattr(rule, name) for name in names]
            numbers += (vector(rule).get(score, 0.0) for score in scores)
            cells = ("" if each is None else word(each) for each in numbers)
            writer.writerow(
                [*(getattr(rule, k) for k in keys), answer, as_text(rule.premise), *cells]
            )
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
        """The fields that name a rule, with their titles."""
        in_forest = any(rule.tree is not None for rule in self.rules[:1])
        return {"tree": "tree", "number": "rule"} if in_forest else {"number": "rule"}

    @property
    def _figures(self) -> list[str]:
        """The fields that some rule has."""
        return [
            name for name in _FORMATS if any(getattr(rule, name) is not None for rule in self.rules)
        ]

    def _title(self, figure: str) -> str:
        return "weight" if figure == "rows" and self.weighted else figure


_FORMATS: dict[str, Any] = {
    "rows": amount,
    "confidence": percent,
    "support": "{:,}".format,
    "errors": "{:,}".format,
    "rmse": lambda rmse: "-" if rmse is None else rounded(rmse),
}


def list_rules(forest: Forest, data: Any = None, **options: Unpack[RuleOptions]) -> Rules:
    own, reading = split_options(options, RuleOptions, data)
    label, top = own.get("label"), own.get("top")
    by = own.get("by")
    trees = readable_trees(forest, by)
    wanted = None if label is None else _class_named(forest, label)
    by_tree = [all_rules(tree) for tree in trees]
    first = trees[0]
    notes = first.notes if isinstance(first, Digest) else sum_notes(forest)
    if data is not None:
        notes += _count_rows(trees, by_tree, data, own.get("target"), reading)
    if wanted is not None:
        by_tree = [_for_class(forest, rules, wanted) for rules in by_tree]
    rules = [rule for rules in by_tree for rule in rules]
    if top is not None:
        rules.sort(key=lambda rule: -(rule.rows if rule.support is None else rule.support))
        del rules[top:]
    used = (forest.features[index] for index in forest.used)
    return Rules(
        target=forest.target,
        n_rules=sum(tree.tree.n_leaves for tree in trees),
        weighted=forest.weighted,
        by=first.by if isinstance(first, Digest) else "label",
        threshold=forest.threshold,
        categories={each.name: each.categories for each in used if each.is_categorical},
        notes=tuple(notes),
        rules=tuple(rules),
    )


def all_rules(digest: Digest | Addend) -> list[Rule]:
    def rule(leaf: int, conditions: dict[str, Condition], reachable: bool) -> Rule:
        number, asked, rows = digest.rule[leaf], tuple(conditions.values()), digest.rows[leaf]
        words = digest.evidence(leaf), digest.verdict(leaf)
        if isinstance(digest, Addend):
            amounts = digest.named_amounts(leaf)
            is_number = digest.output is not None or not amounts
            answer = digest.numbers[leaf] if is_number else max(amounts, key=amounts.__getitem__)
            return Rule(
                number, answer, asked, reachable, rows, None, *words, None, digest.index, amounts
            )
        shares = digest.by_class(digest.shares(leaf)) if digest.by == "probability" else None
        figures = rows, digest.confidence(leaf)
        return Rule(number, digest.answers[leaf], asked, reachable, *figures, *words, shares)

    sieve = digest.sieve
    rules = [rule(0, {}, True)] if digest.rule[0] else []
    above: list[tuple[dict[str, Condition], bool]] = [({}, True)]  # for each depth on the path
    for node, depth, places in sieve.walk():
        conditions, reachable = above[depth - 1]
        axis = sieve.axis(sieve.nodes.parent[node])
        if places != axis.everything:
            conditions = conditions | {axis.name: axis.condition(places)}
        if digest.rule[node]:
            rules.append(rule(node, conditions, reachable and places != 0))
        else:
            above[depth:] = [(conditions, reachable and places != 0)]
    return rules


def _class_named(forest: Forest, label: Category) -> Category:
    if forest.classes is None:
        raise TreecompError("a regression model has no classes to filter its rules by")
    code = Feature("", "categorical", forest.classes).code(label)
    if code >= len(forest.classes):
        raise no_such("class", label, forest.classes)
    return forest.classes[code]


def _for_class(forest: Forest, rules: list[Rule], label: Category) -> list[Rule]:
    """A tree's rules that give a class or, in a forest, that favour it more than its mean does."""
    if not forest.combine:
        return [rule for rule in rules if rule.answer == label]
    names = score_names(forest)
    score, sign = (label, 1) if label in names else (names[0], -1)
    amounts = np.array([sign * (rule.amounts or {}).get(score, 0.0) for rule in rules])
    rows = [rule.rows for rule in rules]
    mean = np.average(amounts, weights=rows if any(rows) else None)
    return list(compress(rules, amounts > max(mean, amounts.min())))


def _count_rows(
    trees: Sequence[ReadableTree],
    by_tree: list[list[Rule]],
    data: Any,
    target: Any,
    reading: ReadOptions,
) -> list[str]:
    """Fills in each rule's support and, where the rows have labels, its errors. Gives notes."""
    from treecomp.inspection.placing import read_rows, rereadable, rule_leaves
    from treecomp.scoring.predictor import Predictor
    from treecomp.tables.binding import read_labelled

    def rule_places(tree: ReadableTree, cells: Any, n_rows: int) -> Ints:
        return np.array(tree.rule, np.int32)[rule_leaves(tree, cells, n_rows)] - 1

    forest, (data, reading) = trees[0].forest, rereadable(data, reading)
    rows = read_rows(forest, data, reading)
    for tree, rules in zip(trees, by_tree, strict=True):
        sizes = np.bincount(rule_places(tree, *rows), minlength=len(rules))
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
    for tree, rules in zip(trees, by_tree, strict=True):
        places = rule_places(tree, dataset.columns, dataset.n_rows)
        totals, sizes = (np.bincount(places, each, len(rules)) for each in (losses, None))
        for rule, total, size in zip(rules, totals.tolist(), sizes.tolist(), strict=True):
            if forest.classes:
                rule.errors = int(total)
            else:
                rule.rmse = (total / size) ** 0.5 if size else None
    return []


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
