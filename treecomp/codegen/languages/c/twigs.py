"""Takes the last two levels of a forest's trees out of its ifs, and into tables.

On a small device an `if` is several times as fast as a table's entry, and several times as large.
Those levels hold three quarters of the splits, and a record meets only two of them in each tree.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treecomp.codegen.spelling import Input, Spelling
from treecomp.codegen.steps import Branches, Function, Step
from treecomp.codegen.walks import Walk
from treecomp.tree import LEAF


class TwigTest(NamedTuple):
    input: Input
    cut: float
    missing_goes_high: bool


@dataclass
class Twig:
    """Three tests and four leaves. A branch that is a leaf takes any test, and itself twice."""

    tests: list[TwigTest] = field(default_factory=list)  # the top one, then its two branches'
    amounts: list[list[Any]] = field(default_factory=list)  # by leaf, a row of `width`


class TwigBranches(Branches):
    """Branches that answer with a call where a twig starts. It joins `twigs`."""

    def __init__(
        self, walk: Walk, spelling: Spelling, width: int, twigs: list[Twig], least: int
    ) -> None:
        super().__init__(walk, spelling, in_forest=True)
        self._whole, self._width, self._twigs = self.nodes, width, twigs
        heights = [0.0] * walk.tree.n_nodes
        for node in reversed(range(len(heights))):
            if children := self.nodes.children(node):
                feature = self.input(node).feature
                is_plain = not (feature.is_categorical or feature.missing_range)
                is_plain &= (
                    self.nodes.cut[node] >= least
                )  # a lower cut leaves no room to take 1 off
                heights[node] = 1 + max(heights[each] for each in children) if is_plain else 3
        features = [LEAF if h == 2 else f for f, h in zip(self.nodes.feature, heights, strict=True)]
        self.nodes = self.nodes._replace(feature=features)

    def answer(self, leaf: int, depth: int) -> Step:
        nodes, twig = self._whole, Twig()
        if nodes.feature[leaf] == LEAF:
            return super().answer(leaf, depth)
        for node in (leaf, *nodes.children(leaf)):
            split = leaf if nodes.feature[node] == LEAF else node
            goes_high = nodes.fallback[split] != nodes.child_start[split]
            twig.tests.append(
                TwigTest(self._spelling.inputs[nodes.feature[split]], nodes.cut[split], goes_high)
            )
            if node != leaf:
                twig.amounts += map(self._row, nodes.children(node) or (node, node))
        self._twigs.append(twig)
        return Step("call", depth, function=Function("twig", entry=len(self._twigs) - 1))

    def _row(self, leaf: int) -> list[Any]:
        answer = self.walk.answers[leaf]
        held = dict(answer) if self.walk.gives == "amounts" else {0: answer}
        return [self._number(held.get(output, 0.0)) for output in range(self._width)]
