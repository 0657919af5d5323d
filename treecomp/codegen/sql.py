"""Arranges walks as CASE expressions within what the engines' parsers can nest."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treecomp.codegen.code_options import Options
from treecomp.codegen.dialects import DIALECTS, LINE_BREAK
from treecomp.codegen.program import Program
from treecomp.codegen.steps import Splits, Step
from treecomp.codegen.walks import Walk, number_walk
from treecomp.support.errors import TreecompError
from treecomp.tree import LEAF, Forest

_DEEPEST = 8  # SQLite's parser gives up at about 15, and the query may sit inside another

Tests = tuple[tuple[Step, bool], ...]  # each with whether it must pass, or else fail


@dataclass(slots=True)
class Clause:
    """A WHEN, or with no tests an ELSE. With no answer it opens a CASE, which an "end" closes."""

    depth: int
    tests: Tests = ()
    answer: Step | None = None
    ends: bool = False


class Query(Program):
    def __init__(self, forest: Forest, options: Options) -> None:
        super().__init__(forest, "sql", options)
        self.dialect = DIALECTS[options.dialect]
        self.target = replace(
            self.target, literal=self.dialect.literal, category=self.dialect.category
        )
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
                number_walk(tree, output, "", tree.values)
                for tree in self.forest.trees
                for output in np.unique(tree.outputs).tolist()
            ]
        shares = map(self.lone.share, range(len(self.proba_names)))
        return [self.lone.prediction, *([self.lone.rule] if self.options.rule else []), *shares]

    @property
    def columns(self) -> list[list[Clause]]:
        """A lone tree's expression for each of `answer_names`."""
        return [clauses_of(self.splits(walk)) for walk in self.walks]

    @property
    def stages(self) -> list[list[list[list[Clause]]]]:
        """A forest's expressions by stage, then by score, in the order that they are added."""
        by_score: list[list[Walk]] = [[] for _ in self.base]
        for walk in self.walks:
            by_score[walk.output].append(walk)
        step = self.dialect.longest_sum
        return [
            [
                [clauses_of(self.splits(walk)) for walk in walks[at : at + step]]
                for walks in by_score
            ]
            for at in range(0, max(1, *map(len, by_score)), step)
        ]

    def _check_distinct(self, names: list[str], verb: str) -> None:
        folded = [name.lower() for name in names] if self.dialect.folds_case else names
        for name, count in Counter(folded).items():
            if count > 1:
                engine = self.dialect.title
                raise TreecompError(
                    f'the query would {verb} two columns that {engine} calls "{name}"'
                )


def clauses_of(splits: Splits) -> list[Clause]:
    """The inside of a CASE. The first WHEN that holds wins, so the last branch needs no nesting.

    Where the order of the rules would nest too deeply, the largest branch goes last instead, which
    bounds the nesting by the logarithm of the size. Past the limit, tests are joined by AND.
    """
    nesting, sizes = _measures(splits)
    clauses: list[Clause] = []
    pending: list[Clause | tuple[int, int, Tests]] = [(0, 0, ())]
    while pending:
        item = pending.pop()
        if isinstance(item, Clause):
            clauses.append(item)
            continue
        node, depth, tests = item
        if splits.feature[node] == LEAF:
            clauses.append(Clause(depth, tests, splits.answer(node, depth)))
            continue
        if tests and depth < _DEEPEST:
            clauses.append(Clause(depth, tests))
            pending.append(Clause(depth, ends=True))
            depth, tests = depth + 1, ()
        last = splits.last[node]
        cases = {child: (splits.test(node, child, depth), True) for child in splits.cases(node)}
        if depth + nesting[node] > _DEEPEST:
            largest = max([last, *cases], key=sizes.__getitem__)
            if largest != last:
                cases[last] = (cases.pop(largest)[0], False)
                last = largest
        pending.append((last, depth, tests))
        pending += ((child, depth, (*tests, test)) for child, test in reversed(cases.items()))
    return clauses


def _measures(splits: Splits) -> tuple[list[int], list[int]]:
    """For each node: the CASEs that its rules nest in their own order, and its subtree's size."""
    n = len(splits.feature)
    nesting, sizes = [0] * n, [1] * n
    for node in reversed(range(n)):
        last = splits.last[node]
        for child in range(splits.first[node], splits.first[node + 1]):
            opens = child != last and splits.feature[child] != LEAF
            nesting[node] = max(nesting[node], nesting[child] + opens)
            sizes[node] += sizes[child]
    return nesting, sizes
