"""A brute-force trainer, written from the definitions, to test the kernels against."""

import math
from collections import Counter

from treecomp.tree import LEAF


def impurity(labels, weights, regress):
    """Entropy, or variance, times the total weight."""
    total = sum(weights)
    if regress:
        mean = sum(w * y for y, w in zip(labels, weights, strict=True)) / total
        return sum(w * (y - mean) ** 2 for y, w in zip(labels, weights, strict=True))
    shares = Counter()
    for label, weight in zip(labels, weights, strict=True):
        shares[label] += weight
    return -sum(share * math.log2(share / total) for share in shares.values())


def candidate_splits(cells, rows):
    """Each way to part the rows by one column, in the order that wins ties."""
    missing = [row for row in rows if cells[row] is None]
    values = sorted({cells[row] for row in rows} - {None})
    if any(isinstance(value, str) for value in values):
        yield [[row for row in rows if cells[row] == value] for value in values] + [missing] * bool(
            missing
        )
        return
    for missing_first in (False, True):
        for value in values:
            low = [row for row in rows if cells[row] is not None and cells[row] <= value]
            high = [row for row in rows if cells[row] is not None and cells[row] > value]
            yield [low + missing, high] if missing_first else [low, high + missing]


def grow(columns, labels, weights=None, regress=False, max_depth=None, min_leaf=None):
    """The leaves of the ID3 tree, as {path of column names and row sets}."""
    weights = weights or [1] * len(labels)

    def cost(rows):
        return impurity([labels[row] for row in rows], [weights[row] for row in rows], regress)

    leaves, stack = {}, [((), list(range(len(labels))))]
    while stack:
        path, rows = stack.pop()
        best, chosen = math.inf, None
        if len({labels[row] for row in rows}) > 1 and len(path) != max_depth:
            tie = 1e-9 * (cost(rows) if regress else sum(weights[row] for row in rows))
            for name, cells in columns.items():
                for parts in candidate_splits(cells, rows):
                    if len(parts) < 2 or min(map(len, parts)) < (min_leaf or 1):
                        continue
                    if (left := sum(map(cost, parts))) < best - tie:
                        best, chosen = left, (name, parts)
        if chosen:
            stack += [((*path, chosen[0]), part) for part in chosen[1]]
        else:
            leaves[frozenset(rows)] = path
    return leaves


def leaves_of(model, columns):
    """The same form for a treecomp model, found by the reference walk."""
    forest, tree, reached = model.forest, model.forest.tree, {}
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        path = tree.path(forest.features, forest.read(dict(zip(columns, cells, strict=True))))
        reached.setdefault(tuple(path), []).append(row)
    return {
        frozenset(rows): tuple(
            forest.features[f].name for f in tree.feature[list(path)] if f != LEAF
        )
        for path, rows in reached.items()
    }


def least_errors_by_leaves(tree):
    """{leaves: fewest training errors} over every pruning of a classification tree."""
    counts, options = {}, {}
    for node in reversed(range(tree.n_nodes)):
        counts[node], ways = Counter(tree.values_of(node)), {0: 0}
        for child in tree.children(node):
            counts[node].update(counts[child])
            pairs = [(a + b, x + y) for a, x in ways.items() for b, y in options[child].items()]
            ways = {size: min(e for s, e in pairs if s == size) for size, _ in pairs}
        ways.pop(0, None)
        options[node] = {**ways, 1: counts[node].total() - max(counts[node].values())}
    return options[0]
