"""One rule for each answer of the generated code, under the same number."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category, Feature
from treecomp.inspection.conditions import Condition
from treecomp.inspection.digest import Digest
from treecomp.inspection.inspect_options import RuleOptions
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.phrases import percent, printable, rounded, word
from treecomp.support.results import Result, jsonable
from treecomp.support.text import amount, counted
from treecomp.tables.formulas import as_text
from treecomp.tables.keywords import split_options
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import Forest, Ints

_NEVER = "never applies: no record meets all of its conditions"
_MARKUP = re.compile(r"[\\`*\[\]|&~$]|<(?! )|(?<![^\W_])_|_(?![^\W_])")


@dataclass
class Rule:
    number: int
    answer: Category
    conditions: tuple[Condition, ...]  # at most one for each column; all must hold
    reachable: bool
    rows: float  # in training; their weight in a weighted model, and 0 if not known
    confidence: float | None  # the share of those that have the rule's answer
    evidence: str
    support: int | None = None  # the rows of the data that match
    errors: int | None = None  # those among them of another class
    rmse: float | None = None  # in place of `errors`, for regression

    def __str__(self) -> str:
        facts = [self.evidence] if self.evidence else []
        if self.confidence is not None:
            facts[0] += f", {percent(self.confidence)}"
        if self.support is not None:
            facts.append(f"in the data {counted(self.support, 'row')}")
        if self.errors is not None:
            facts[-1] += f", {counted(self.errors, 'error')}"
        if self.rmse is not None:
            facts[-1] += f", RMSE {rounded(self.rmse)}"
        head = f"rule {self.number}: {self.answer_text}" + (
            f"  [{'; '.join(facts)}]" if facts else ""
        )
        if self.reachable and self.conditions:
            return f"{head}\n   if " + "\n  and ".join(map(str, self.conditions))
        return f"{head}\n  {self.premise}"

    @property
    def answer_text(self) -> str:
        is_estimate = self.confidence is None and isinstance(self.answer, float)
        return rounded(float(self.answer)) if is_estimate else word(self.answer)

    @property
    def premise(self) -> str:
        """The conditions on one line."""
        return (" and ".join(map(str, self.conditions)) or "always") if self.reachable else _NEVER


@dataclass(frozen=True, repr=False)
class Rules(Result):
    """Every record matches exactly one of a model's rules. It is a sequence of them."""

    target: str
    n_rules: int  # in the model, before any filter
    weighted: bool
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
            figures = (formats[name](getattr(rule, name)) for name in formats)
            return [str(rule.number), rule.answer_text, rule.premise, *figures]

        formats = {name: _FORMATS[name] for name in self._figures}
        header = ["rule", printable(self.target), "conditions", *map(self._title, formats)]
        lines = [map(_escaped, header), ["---:", "---", "---", *["---:"] * len(formats)]]
        lines += (map(_escaped, cells(rule)) for rule in self.rules)
        notes = "".join(f"\n{_escaped(note)}\n" for note in self.notes)
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + notes

    def to_csv(self) -> str:
        figures, text = self._figures, io.StringIO()
        writer = csv.writer(text, lineterminator="\r\n")
        writer.writerow(["rule", "prediction", "conditions", *map(self._title, figures)])
        for rule in self.rules:
            answer = as_text(rule.answer) if isinstance(rule.answer, str) else rule.answer
            numbers = (getattr(rule, name) for name in figures)
            cells = ("" if each is None else word(each) for each in numbers)
            writer.writerow([rule.number, answer, as_text(rule.premise), *cells])
        return text.getvalue()

    def to_dict(self) -> dict[str, Any]:
        distinct = {id(each): each for rule in self.rules for each in rule.conditions}
        converted = {key: condition.to_dict() for key, condition in distinct.items()}
        rules = [
            vars(rule)
            | {"answer": jsonable(rule.answer), "rmse": jsonable(rule.rmse)}
            | {"conditions": [converted[id(each)] for each in rule.conditions]}
            for rule in self.rules
        ]
        return Result.to_dict(replace(self, rules=())) | {"rules": rules}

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
    digest = Digest(forest)
    wanted = None if label is None else _class_named(forest, label)
    rules = all_rules(digest)
    notes = digest.notes
    if data is not None:
        notes += _count_rows(digest, rules, data, own.get("target"), reading)
    if wanted is not None:
        rules = [rule for rule in rules if rule.answer == wanted]
    if top is not None:
        rules.sort(key=lambda rule: -(rule.rows if rule.support is None else rule.support))
        del rules[top:]
    used = (forest.features[index] for index in forest.used)
    return Rules(
        target=forest.target,
        n_rules=digest.tree.n_leaves,
        weighted=forest.weighted,
        categories={each.name: each.categories for each in used if each.is_categorical},
        notes=tuple(notes),
        rules=tuple(rules),
    )


def all_rules(digest: Digest) -> list[Rule]:
    def rule(leaf: int, conditions: dict[str, Condition], reachable: bool) -> Rule:
        number, answer, asked = digest.rule[leaf], digest.answers[leaf], tuple(conditions.values())
        figures = digest.rows[leaf], digest.confidence(leaf), digest.evidence(leaf)
        return Rule(number, answer, asked, reachable, *figures)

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
        raise TreecompError("a regression tree has no classes to filter its rules by")
    code = Feature("", "categorical", forest.classes).code(label)
    if code >= len(forest.classes):
        raise no_such("class", label, forest.classes)
    return forest.classes[code]


def _count_rows(
    digest: Digest, rules: list[Rule], data: Any, target: Any, reading: ReadOptions
) -> list[str]:
    """Fills in each rule's support and, where the rows have labels, its errors. Gives notes."""
    from treecomp.inspection.placing import rereadable, rule_leaves
    from treecomp.tables.binding import read_labelled

    def by_rule(leaves: Ints, amounts: Any = None) -> Any:
        return np.bincount(digest.merged.rule[leaves] - 1, amounts, len(rules)).tolist()

    data, reading = rereadable(data, reading)
    for rule, support in zip(rules, by_rule(rule_leaves(digest, data, reading)), strict=True):
        rule.support = support
    try:
        dataset = read_labelled(digest.forest, data, target, **reading)
    except TreecompError as error:  # the other columns were just read, so the labels are at fault
        if target is not None:
            raise
        return [f"Errors are not counted ({printable(str(error))})."]
    leaves = rule_leaves(digest, dataset, {})
    if digest.forest.classes:
        wrong = by_rule(leaves[digest.tree.label[leaves] != dataset.labels])
        for rule, errors in zip(rules, wrong, strict=True):
            rule.errors = errors
    else:
        squares = by_rule(leaves, (np.array(digest.answers)[leaves] - dataset.labels) ** 2)
        for rule, total, size in zip(rules, squares, by_rule(leaves), strict=True):
            rule.rmse = (total / size) ** 0.5 if size else None
    return []


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
