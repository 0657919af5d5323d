"""Flattens a walk into functions of steps, so that no template has to recurse.

Every branch ends in an answer, so what follows an `if` is its `else`, and depth grows only with
the cases taken.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from treecomp.codegen.spelling import Input, Spelling
from treecomp.codegen.targets import Target
from treecomp.codegen.walks import Walk
from treecomp.tree import LEAF

_DEEPEST = 40  # Python stops at 100 levels, and C promises 127


@dataclass(slots=True, eq=False)
class Function:
    name: str
    steps: list["Step"] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)  # those that it or its callees read


@dataclass(slots=True)
class Step:
    """One line of code. docs/templates.md describes the kinds that every language meets.

    "switch", "case" and "default" come only where the target asks for them. So does "lookup",
    whose `entries` are all answers or all calls.
    """

    kind: str
    depth: int
    input: Input | None = None
    operator: str = ""
    cut: Any = None
    members: Sequence[Any] = ()
    value: Any = None
    note: str = ""
    function: Function | None = None
    entries: Sequence["Step"] = ()
    name: str = ""


class Splits:
    """A walk's nodes as lists, which are many times faster to index than arrays."""

    def __init__(self, walk: Walk, spelling: Spelling, in_forest: bool) -> None:
        tree = walk.tree
        self.walk, self._spelling = walk, spelling
        self._number = spelling.amount if in_forest else spelling.number
        self.feature: list[int] = tree.feature.tolist()
        self.first: list[int] = tree.child_start.tolist()
        self.last: list[int] = (tree.child_start[:-1] + tree.otherwise).tolist()
        self._cut, self._members = tree.cut.tolist(), tree.members.tolist()
        self._member_start = tree.member_start.tolist()

    def input(self, split: int) -> Input:
        return self._spelling.inputs[self.feature[split]]

    def cases(self, split: int) -> list[int]:
        last = self.last[split]
        return [child for child in range(self.first[split], self.first[split + 1]) if child != last]

    def members(self, split: int, child: int) -> list[Any]:
        literals = self.input(split).literals
        codes = self._members[self._member_start[child] : self._member_start[child + 1]]
        return [literals[code] for code in codes]

    def test(self, split: int, child: int, depth: int) -> Step:
        column = self.input(split)
        if column.literals:
            return Step("if", depth, column, "in", members=self.members(split, child))
        operator = "<=" if child == self.first[split] else ">"
        return Step("if", depth, column, operator, self._spelling.cut(self._cut[split]))

    def answer(self, leaf: int, depth: int) -> Step:
        value, gives = self.walk.answers[leaf], self.walk.gives
        if gives == "label":
            value = self._spelling.classes[value]
        elif gives == "number":
            value = self._number(value)
        elif gives == "amounts":
            value = [(output, self._number(amount)) for output, amount in value]
        return Step("answer", depth, value=value, note=self.walk.notes[leaf])


class _Flattener:
    def __init__(self, splits: Splits, target: Target, refuses_unseen: bool) -> None:
        self._splits, self._target, self._refuses_unseen = splits, target, refuses_unseen
        self._heads = _function_heads(splits, target.function_nodes)
        self._n_lookups = 0
        self.functions = [(Function(splits.walk.name), 0)]  # each with its first node

    def fill(self, function: Function, root: int) -> None:
        splits, steps = self._splits, function.steps
        pending: list[Step | tuple[int, int]] = [(root, 1)]
        while pending:
            item = pending.pop()
            if isinstance(item, Step):
                steps.append(item)
                continue
            node, depth = item
            if splits.feature[node] == LEAF:
                steps.append(splits.answer(node, depth))
            elif node != root and (depth > _DEEPEST or node in self._heads):
                steps.append(self._call(node, depth))
            elif splits.input(node).literals:
                pending += reversed(self._by_category(node, depth))
            else:
                last = splits.last[node]
                case = 2 * splits.first[node] + 1 - last
                steps.append(splits.test(node, case, depth))
                pending += ((last, depth), Step("end", depth), (case, depth + 1))

    def _by_category(self, node: int, depth: int) -> list[Step | tuple[int, int]]:
        splits, column = self._splits, self._splits.input(node)
        tests = {child: splits.test(node, child, depth) for child in splits.cases(node)}
        items: list[Step | tuple[int, int]] = []
        if sum(len(test.members) for test in tests.values()) > self._target.switch_members:
            items.append(Step("switch", depth, column))
            for child, test in tests.items():
                items += (Step("case", depth, column, members=test.members), (child, depth + 1))
            default = Step("default", depth)
            return [*items, default, self._otherwise(node, depth + 1), Step("end", depth)]
        for of_leaves in (True, False):
            alike = [child for child in tests if (splits.feature[child] == LEAF) == of_leaves]
            if len(alike) > self._target.lookup_outcomes:
                entries = [(splits.answer if of_leaves else self._call)(each, 1) for each in alike]
                for child, entry in zip(alike, entries, strict=True):
                    entry.members = tests.pop(child).members
                self._n_lookups += 1
                name = f"{splits.walk.name}_by_{column.id}_{self._n_lookups}"
                items.append(Step("lookup", depth, column, entries=entries, name=name))
        for child, test in tests.items():
            items += (test, (child, depth + 1), Step("end", depth))
        return [*items, self._otherwise(node, depth)]

    def _otherwise(self, split: int, depth: int) -> Step | tuple[int, int]:
        child = self._splits.last[split]
        if self._splits.feature[child] != LEAF:
            return child, depth
        answer = self._splits.answer(child, depth)
        if answer.note and not self._refuses_unseen:
            answer.note += f"; also any other {self._splits.input(split).mention}"
        return answer

    def _call(self, node: int, depth: int) -> Step:
        callee = Function(f"{self._splits.walk.name}_part_{len(self.functions)}")
        self.functions.append((callee, node))
        return Step("call", depth, function=callee)


def functions_of(splits: Splits, target: Target, refuses_unseen: bool) -> list[Function]:
    """The walk's own function, then its helpers. A caller comes before those that it calls."""
    flattener = _Flattener(splits, target, refuses_unseen)
    for function, root in flattener.functions:  # the list grows as helpers are split off
        flattener.fill(function, root)
    functions = [function for function, _ in flattener.functions]
    for function in reversed(functions):
        _gather_inputs(function)
    return functions


def _gather_inputs(function: Function) -> None:
    found = {step.input for step in function.steps if step.input}
    for step in function.steps:
        if step.function:
            found.update(step.function.inputs)
        elif step.entries:
            # The functions in one dictionary are called from one line, so they share a signature.
            callees = [entry.function for entry in step.entries if entry.function]
            shared = _in_order({column for callee in callees for column in callee.inputs})
            for callee in callees:
                callee.inputs = shared
            found.update(shared)
    function.inputs = _in_order(found)


def _in_order(inputs: set[Input]) -> list[Input]:
    return sorted(inputs, key=lambda column: column.place)


def _function_heads(splits: Splits, limit: float) -> set[int]:
    """The nodes at which to start a new function, so that each has about `limit` nodes."""
    heads: set[int] = set()
    if len(splits.feature) > 2 * limit:
        first, sizes = splits.first, [1] * len(splits.feature)
        for node in reversed(range(len(sizes))):
            sizes[node] += sum(sizes[first[node] : first[node + 1]])
            if sizes[node] >= limit:
                heads.add(node)
                sizes[node] = 1
    return heads
