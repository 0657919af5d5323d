"""SQL: one SELECT, with walks as CASE expressions within what the engines' parsers can nest."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from treecomp.codegen.code_options import CodeOptions
from treecomp.codegen.dialects import DIALECTS, LINE_BREAK
from treecomp.codegen.language import Language
from treecomp.codegen.program import Program
from treecomp.codegen.steps import Branches, Step
from treecomp.codegen.walks import Walk, number_walk
from treecomp.support.errors import TreecompError
from treecomp.support.options import Option
from treecomp.tree import LEAF, Forest, NodeLists

_DEEPEST = 8  # SQLite's parser gives up at about 15, and the query may sit inside another

Tests = tuple[tuple[Step, bool], ...]  # each with whether it must pass, or else fail


def _kept(value: Any) -> tuple[str, ...]:
    columns = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(column, str) and column for column in columns):
        raise TreecompError(f"keep must be the names of columns, not {value!r}")
    return tuple(dict.fromkeys(columns))


def _table(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise TreecompError(f"table must be a name, not {value!r}")
    return value


@dataclass(frozen=True)
class SqlOptions(CodeOptions):
    dialect: Annotated[str, Option("the engine. Default: sqlite.", choices=(*DIALECTS,))] = "sqlite"
    table: Annotated[str, Option("the table to read. Default: data.", check=_table)] = "data"
    keep: Annotated[
        tuple[str, ...],
        Option("a column to pass through. Repeat it for more.", "COL", repeats=True, check=_kept),
    ] = ()


@dataclass(slots=True)
class Clause:
    """A WHEN, or with no tests an ELSE. With no answer it opens a CASE, which an "end" closes."""

    depth: int
    tests: Tests = ()
    answer: Step | None = None
    ends: bool = False


class Query(Program):
    options: SqlOptions

    def __init__(self, forest: Forest, language: Language, options: SqlOptions) -> None:
        self.dialect = DIALECTS[options.dialect]
        spoken = replace(language, literal=self.dialect.literal, category=self.dialect.category)
        super().__init__(forest, spoken, options)
        self._check_distinct([*options.keep, *self.answer_names], "give")
        self._check_distinct([column.feature.name for column in self.inputs], "read")

    def finished(self, text: str) -> str:
        return text.replace(LINE_BREAK, "\n")

    @property
    def proba_names(self) -> list[str]:
        return [f"proba_{label}" for label in self.forest.classes or ()] * self.options.proba

    @property
    def score_names(self) -> list[str]:
        """The inner columns that hold a forest's scores."""
        return [f"score {output}" for output in range(len(self.base))]

    @property
    def answer_names(self) -> list[str]:
        return ["prediction", *["rule"] * self.options.rule, *self.proba_names]

    @cached_property
    def walks(self) -> list[Walk]:
        """An expression has one value, so each class or score takes a walk of its own."""
        if self.forest.combine:
            return [
                number_walk(tree, output, "")
                for tree in self.forest.trees
                for output in np.unique(tree.outputs).tolist()
            ]
        shares = map(self.lone.share, range(len(self.proba_names)))
        return [self.lone.prediction, *([self.lone.rule] if self.options.rule else []), *shares]

    @cached_property
    def columns(self) -> list[list[Clause]]:
        """A lone tree's expression for each of `answer_names`."""
        return [clauses_of(self.branches(walk)) for walk in self.walks]

    @cached_property
    def sums(self) -> list[list[list[list[Clause]]]]:
        """A forest's expressions by stage, then by score, in the order that they are added."""
        if not self.forest.combine:
            return []
        by_score: list[list[Walk]] = [[] for _ in self.base]
        for walk in self.walks:
            by_score[walk.output].append(walk)
        step = self.dialect.longest_sum
        return [
            [
                [clauses_of(self.branches(walk)) for walk in walks[at : at + step]]
                for walks in by_score
            ]
            for at in range(0, max(1, *map(len, by_score)), step)
        ]

    @cached_property
    def stage_kinds(self) -> list[tuple[str, int]]:
        """The macros of stages.j2 that follow the reading, each with its number among its kind."""
        forest, n_sums = self.forest, len(self.sums)
        competes = forest.combine is not None and len(self.base) == len(forest.classes or ())
        counts = {
            "in_range": bool(self.ranged),
            "checked": self.refuses,
            "sums": n_sums,
            "best_score": competes,
            "sum_of_powers": competes and self.needs_exp,
        }
        return [(kind, number) for kind, count in counts.items() for number in range(count)]

    @property
    def is_fenced(self) -> bool:
        """Whether to keep the planner from copying a stage into each place that reads it."""
        is_large = self.forest.combine is not None or self.n_rules > 500
        return self.options.dialect == "postgres" or (self.options.dialect == "sqlite" and is_large)

    @property
    def is_materialized(self) -> bool:
        return self.options.dialect == "duckdb" and len(self.forest.trees) > 100

    def _check_distinct(self, names: list[str], verb: str) -> None:
        folded = [name.lower() for name in names] if self.dialect.folds_case else names
        for name, count in Counter(folded).items():
            if count > 1:
                engine = self.dialect.title
                raise TreecompError(
                    f'the query would {verb} two columns that {engine} calls "{name}"'
                )


def clauses_of(branches: Branches) -> list[Clause]:
    """The inside of a CASE. The first WHEN that holds wins, so the last branch needs no nesting.

    Where the order of the rules would nest too deeply, the largest branch goes last instead, which
    bounds the nesting by the logarithm of the size. Past the limit, tests are joined by AND.
    """
    nodes = branches.nodes
    nesting, sizes = _measures(nodes)
    clauses: list[Clause] = []
    pending: list[Clause | tuple[int, int, Tests]] = [(0, 0, ())]
    while pending:
        item = pending.pop()
        if isinstance(item, Clause):
            clauses.append(item)
            continue
        node, depth, tests = item
        if nodes.feature[node] == LEAF:
            clauses.append(Clause(depth, tests, branches.answer(node, depth)))
            continue
        if tests and depth < _DEEPEST:
            clauses.append(Clause(depth, tests))
            pending.append(Clause(depth, ends=True))
            depth, tests = depth + 1, ()
        last = nodes.fallback[node]
        cases = {child: (branches.test(node, child, depth), True) for child in nodes.cases(node)}
        if depth + nesting[node] > _DEEPEST:
            largest = max([last, *cases], key=sizes.__getitem__)
            if largest != last:
                cases[last] = (cases.pop(largest)[0], False)
                last = largest
        pending.append((last, depth, tests))
        pending += ((child, depth, (*tests, test)) for child, test in reversed(cases.items()))
    return clauses


def _measures(nodes: NodeLists) -> tuple[list[int], list[int]]:
    """For each node: the CASEs that its rules nest in their own order, and its subtree's size."""
    n = len(nodes.feature)
    nesting, sizes = [0] * n, [1] * n
    for node in reversed(range(n)):
        last = nodes.fallback[node]
        for child in nodes.children(node):
            opens = child != last and nodes.feature[child] != LEAF
            nesting[node] = max(nesting[node], nesting[child] + opens)
            sizes[node] += sizes[child]
    return nesting, sizes


LANGUAGE = Language(
    "sql",
    "SQL",
    {".sql": f"one SELECT, for {', '.join(each.title for each in DIALECTS.values())}"},
    Query,
    SqlOptions,
    engines={name: {"dialect": name} for name in DIALECTS},
    reserved=("true", "false"),  # SQLite lets a column hide these
)
