"""Flattens a walk into functions of steps, so that no template has to recurse.

Every branch ends in an answer, so what follows an `if` is its `else`, and depth grows only with
the cases taken.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from treecomp.codegen.language import Language
from treecomp.codegen.spelling import Input, Spelling
from treecomp.codegen.walks import Walk
from treecomp.tree import LEAF, NodeLists


@dataclass(slots=True, eq=False)
class Function:
    name: str
    steps: list["Step"] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)  # those that it or its callees read
    entry: int | None = None  # where a table stands in for the function: the place in it


@dataclass(slots=True)
class Step:
    """One line of code. docs/templates.md describes the kinds that every language meets.

    "switch", "case", "default", "end_case" and "end_switch" come only where the language asks for
    them. So does "lookup", whose `entries` are all answers or all calls.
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
    asks_if_there: bool = False  # a test that any number passes, unless it is missing
    is_tail: bool = False  # an answer or call inside no `if`, which Rust writes with no `return`


class Branches:
    """Spells the tests and answers of a walk."""

    def __init__(self, walk: Walk, spelling: Spelling, in_forest: bool) -> None:
        self.walk, self.nodes, self._spelling = walk, walk.tree.lists, spelling
        self.gives = walk.gives
        self._number = spelling.amount if in_forest else spelling.number

    def input(self, split: int) -> Input:
        return self._spelling.inputs[self.nodes.feature[split]]

    def test(self, split: int, child: int, depth: int) -> Step:
        column = self.input(split)
        if column.literals:
            members = [column.literals[code] for code in self.nodes.members_of(child)]
            return Step("if", depth, column, "in", members=members)
        operator = "<=" if child == self.nodes.child_start[split] else ">"
        cut = self._spelling.cut(self.nodes.cut[split])
        if column.feature.dates and (written := column.written(self.nodes.cut[split])):
            return Step(
                "if", depth, column, operator, self._spelling.date(written, cut), note=written
            )
        is_there = operator == "<=" and self.nodes.cut[split] == math.inf
        return Step("if", depth, column, operator, cut, asks_if_there=is_there)

    def answer(self, leaf: int, depth: int) -> Step:
        value, gives = self.walk.answers[leaf], self.gives
        if gives == "label":
            value = self._spelling.classes[value]
        elif gives == "number":
            value = self._number(value)
        elif gives == "amounts":
            value = [(output, self._number(amount)) for output, amount in value]
        return Step("answer", depth, value=value, note=self.walk.notes[leaf])


class _Flattener:
    def __init__(self, branches: Branches, language: Language, refuses_unseen: bool) -> None:
        self._branches, self._nodes, self._refuses_unseen = branches, branches.nodes, refuses_unseen
        self._limits, self._indents_cases = language.limits, language.indents_cases
        self._heads = _function_heads(branches.nodes, language.limits.function_nodes)
        self._n_lookups = 0
        self.functions = [(Function(branches.walk.name), 0)]  # each with its first node

    def fill(self, function: Function, root: int) -> None:
        branches, nodes, steps = self._branches, self._nodes, function.steps
        pending: list[Step | tuple[int, int]] = [(root, 1)]
        while pending:
            item = pending.pop()
            if isinstance(item, Step):
                steps.append(item)
                continue
            node, depth = item
            if nodes.feature[node] == LEAF:
                steps.append(branches.answer(node, depth))
            elif node != root and (depth > self._limits.deepest or node in self._heads):
                steps.append(self._call(node, depth))
            elif branches.input(node).literals:
                pending += reversed(self._by_category(node, depth))
            else:
                last = nodes.fallback[node]
                case = 2 * nodes.child_start[node] + 1 - last
                steps.append(branches.test(node, case, depth))
                pending += ((last, depth), Step("end", depth), (case, depth + 1))

    def _by_category(self, node: int, depth: int) -> list[Step | tuple[int, int]]:
        branches, nodes, column = self._branches, self._nodes, self._branches.input(node)
        tests = {child: branches.test(node, child, depth) for child in nodes.cases(node)}
        items: list[Step | tuple[int, int]] = []
        if sum(len(test.members) for test in tests.values()) > self._limits.switch_members:
            items.append(Step("switch", depth, column))
            inner = depth + self._indents_cases
            for child, test in tests.items():
                case = Step("case", inner, column, members=test.members)
                items += (case, (child, inner + 1), Step("end_case", inner))
            items += (Step("default", inner), self._otherwise(node, inner + 1))
            return [*items, Step("end_case", inner), Step("end_switch", depth)]
        for of_leaves in (True, False):
            alike = [child for child in tests if (nodes.feature[child] == LEAF) == of_leaves]
            if len(alike) > self._limits.lookup_outcomes:
                entries = [
                    (branches.answer if of_leaves else self._call)(each, 1) for each in alike
                ]
                for child, entry in zip(alike, entries, strict=True):
                    entry.members = tests.pop(child).members
                self._n_lookups += 1
                name = f"{branches.walk.name}_by_{column.id}_{self._n_lookups}"
                items.append(Step("lookup", depth, column, entries=entries, name=name))
        for child, test in tests.items():
            items += (test, (child, depth + 1), Step("end", depth))
        return [*items, self._otherwise(node, depth)]

    def _otherwise(self, split: int, depth: int) -> Step | tuple[int, int]:
        child = self._nodes.fallback[split]
        if self._nodes.feature[child] != LEAF:
            return child, depth
        answer = self._branches.answer(child, depth)
        if answer.note and not self._refuses_unseen:
            answer.note += f"; also any other {self._branches.input(split).mention}"
        return answer

    def _call(self, node: int, depth: int) -> Step:
        callee = Function(f"{self._branches.walk.name}_part_{len(self.functions)}")
        self.functions.append((callee, node))
        return Step("call", depth, function=callee)


def functions_of(branches: Branches, language: Language, refuses_unseen: bool) -> list[Function]:
    """The walk's own function, then its helpers. A caller comes before those that it calls."""
    flattener = _Flattener(branches, language, refuses_unseen)
    for function, root in flattener.functions:  # the list grows as helpers are split off
        flattener.fill(function, root)
    functions = [function for function, _ in flattener.functions]
    for function in reversed(functions):
        _gather_inputs(function)
        open_ifs = 0
        for step in function.steps:
            open_ifs += (step.kind == "if") - (step.kind == "end")
            step.is_tail = not open_ifs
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


def _function_heads(nodes: NodeLists, limit: float) -> set[int]:
    """The nodes at which to start a new function, so that each has about `limit` nodes."""
    heads: set[int] = set()
    if len(nodes.feature) > 2 * limit:
        first, sizes = nodes.child_start, [1] * len(nodes.feature)
        for node in reversed(range(len(sizes))):
            sizes[node] += sum(sizes[first[node] : first[node + 1]])
            if sizes[node] >= limit:
                heads.add(node)
                sizes[node] = 1
    return heads
