"""Arranges a walk as CASE expressions, within what the engines' parsers can nest."""

from dataclasses import dataclass

from treecomp.codegen.steps import Branches, Step
from treecomp.tree import LEAF, NodeLists

_DEEPEST = 8  # SQLite's parser gives up at about 15, and the query may sit inside another

Tests = tuple[tuple[Step, bool], ...]  # each with whether it must pass, or else fail


@dataclass(slots=True)
class Clause:
    """A WHEN, or with no tests an ELSE. With no answer it opens a CASE, which an "end" closes."""

    depth: int
    tests: Tests = ()
    answer: Step | None = None
    ends: bool = False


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
