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

Row = tuple[Any, ...]  # a leaf's amounts, spelled


class TwigTest(NamedTuple):
    input: Input
    cut: float
    missing_goes_high: bool


class Twig(NamedTuple):
    """Three tests and four leaves. A branch that is a leaf takes any test, and itself twice."""

    tests: list[TwigTest]  # the top one, then its two branches'
    rows: list[Row]


@dataclass(frozen=True)
class Twigs:
    """The tables of all the trees, which fill as their ifs are laid out."""

    # The amounts in a leaf. With several, a tree gives their address, so that one loop can keep
    # the scores in registers.
    width: int
    least_cut: int  # a lower one leaves no room to take 1 off
    entries: list[Twig] = field(default_factory=list)
    rows: dict[Row, int] = field(default_factory=dict)  # the place of each that is in no twig


class TwigBranches(Branches):
    """Branches that answer with a call where a twig starts."""

    def __init__(self, walk: Walk, spelling: Spelling, twigs: Twigs) -> None:
        super().__init__(walk, spelling, in_forest=True)
        self._whole, self._twigs = self.nodes, twigs
        self.gives = "row" if twigs.width > 1 else "number"
        heights = [0] * walk.tree.n_nodes
        for node in reversed(range(len(heights))):
            if children := self.nodes.children(node):
                feature = self.input(node).feature
                is_plain = not (feature.is_categorical or feature.missing_range)
                fits = is_plain and self.nodes.cut[node] >= twigs.least_cut
                heights[node] = 1 + max(heights[each] for each in children) if fits else 3
        features = [LEAF if h == 2 else f for f, h in zip(self.nodes.feature, heights, strict=True)]
        self.nodes = self.nodes._replace(feature=features)

    def answer(self, leaf: int, depth: int) -> Step:
        twigs = self._twigs
        if self._whole.feature[leaf] != LEAF:
            twigs.entries.append(self._twig(leaf))
            return Step("call", depth, function=Function("twig", entry=len(twigs.entries) - 1))
        if twigs.width == 1:
            return super().answer(leaf, depth)
        place = twigs.rows.setdefault(self._row(leaf), len(twigs.rows))
        return Step("call", depth, function=Function("rows", entry=place))

    def _twig(self, top: int) -> Twig:
        nodes = self._whole
        branches = nodes.children(top)
        splits = [top, *(each if nodes.children(each) else top for each in branches)]
        leaves = [leaf for each in branches for leaf in nodes.children(each) or (each, each)]
        return Twig([*map(self._test, splits)], [*map(self._row, leaves)])

    def _test(self, split: int) -> TwigTest:
        nodes = self._whole
        goes_high = nodes.fallback[split] != nodes.child_start[split]
        return TwigTest(self._spelling.inputs[nodes.feature[split]], nodes.cut[split], goes_high)

    def _row(self, leaf: int) -> Row:
        walk, width = self.walk, self._twigs.width
        answer = walk.answers[leaf]
        held = dict(answer) if walk.gives == "amounts" else {walk.output % width: answer}
        return tuple(self._number(held.get(output, 0.0)) for output in range(width))
