"""All that a template is told about one file. Each part is worked out when it is first read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treecomp.codegen import header
from treecomp.codegen.code_options import CodeOptions
from treecomp.codegen.language import Language
from treecomp.codegen.spelling import Input, Spelling, spelling_for
from treecomp.codegen.steps import Branches, Function, Step, functions_of
from treecomp.codegen.tables import Tables, pack
from treecomp.codegen.walks import Gives, LoneTree, Walk, member_walk
from treecomp.core.cuts import floor_float32
from treecomp.core.fingerprint import fingerprint
from treecomp.features import Feature
from treecomp.tree import LEAF, Forest


@dataclass(frozen=True)
class Code:
    """One walk as functions. The first is the way in."""

    gives: Gives
    output: int
    functions: list[Function]

    @property
    def inputs(self) -> list[Input]:
        return self.functions[0].inputs


@dataclass(frozen=True)
class AmountTable:
    """Leaf `i` adds the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: list[int]
    outputs: list[int]
    amounts: list[Any]


class Program:
    number_type = "float64"  # of numeric inputs, as NumPy names it

    def __init__(self, forest: Forest, language: Language, options: CodeOptions) -> None:
        self.forest, self.language, self.options = forest, language, options

    def finished(self, text: str) -> str:
        """A last change to the rendered text, which few languages need."""
        return text

    @cached_property
    def lone(self) -> LoneTree:
        return LoneTree(self.forest)

    @cached_property
    def used(self) -> Sequence[int]:
        """The features to read. Merging can leave one with no bearing on any answer."""
        if self.forest.combine or self.options.unknown == "error":
            return self.forest.used
        return self._with_finest_tree.used

    @cached_property
    def spelling(self) -> Spelling:
        return spelling_for(self.forest, self.used, self.language)

    @cached_property
    def inputs(self) -> list[Input]:
        return list(self.spelling.inputs.values())

    @cached_property
    def numeric(self) -> list[Input]:
        return [column for column in self.inputs if not column.feature.is_categorical]

    @cached_property
    def categorical(self) -> list[Input]:
        return [column for column in self.inputs if column.feature.is_categorical]

    @cached_property
    def ranged(self) -> list[Input]:
        """The inputs in which some numbers stand for a missing one."""
        return [column for column in self.numeric if column.feature.missing_range]

    @cached_property
    def numbered(self) -> list[Input]:
        """The inputs whose categories are numbers."""
        return [column for column in self.categorical if column.feature.is_numbered]

    @cached_property
    def worded(self) -> list[Input]:
        """The inputs whose categories are text."""
        return [column for column in self.categorical if not column.feature.is_numbered]

    @cached_property
    def spelled(self) -> list[Input]:
        """The inputs in which a number can stand for the category that spells it."""
        return [column for column in self.worded if column.feature.number_codes]

    @property
    def refuses(self) -> bool:
        """Whether any record can be refused for an unseen category."""
        return self.options.unknown == "error" and bool(self.categorical)

    @cached_property
    def minds_missing(self) -> set[Input]:
        """The categorical inputs in which a missing value does not fare as an unseen one does."""
        if self.refuses:
            return set(self.categorical)
        missing_code = np.array([feature.missing_code for feature in self.forest.features], np.intp)
        found: set[int] = set()
        for tree in self.forest.trees:
            splits, _, codes = tree.cases
            features = tree.feature[splits]
            found.update(features[codes == missing_code[features]].tolist())
        return {column for index, column in self.spelling.inputs.items() if index in found}

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.forest)

    @property
    def summary(self) -> str:
        return header.summary(self.forest, self._features)

    @property
    def provenance(self) -> str:
        return header.provenance(self.forest)

    @property
    def details(self) -> list[str]:
        return header.details(self._features, self.fingerprint, self.options)

    @cached_property
    def as_tables(self) -> bool:
        trees = self.forest.trees if self.forest.combine else [each.tree for each in self.walks]
        n_nodes = sum(tree.n_nodes for tree in trees)
        return self.options.wants_tables(n_nodes > self.language.limits.table_nodes)

    @cached_property
    def walks(self) -> list[Walk]:
        if self.forest.combine:
            return [member_walk(tree, f"tree_{n}") for n, tree in enumerate(self.forest.trees)]
        shares = [self.lone.shares] if self.options.proba else []
        return [self.lone.prediction, *shares, *([self.lone.rule] if self.options.rule else [])]

    @cached_property
    def code(self) -> dict[str, Code]:
        """By name: "predict", "shares" and "rule", or a forest's trees. Empty with tables."""
        found = {}
        for walk in () if self.as_tables else self.walks:
            functions = functions_of(self.branches(walk), self.language, self.refuses)
            found[walk.name] = Code(walk.gives, walk.output, functions)
        return found

    def branches(self, walk: Walk) -> Branches:
        return Branches(walk, self.spelling, in_forest=self.forest.combine is not None)

    @cached_property
    def tables(self) -> Tables:
        walked = self.forest if self.forest.combine else self._with_finest_tree
        return pack(walked, self.spelling)

    @property
    def leaf_answers(self) -> list[Step]:
        """The prediction of each leaf in a lone tree's tables."""
        branches = self.branches(self.lone.finest(self.options.proba)[0])
        return [branches.answer(leaf, 1) for leaf in self._leaves]

    @property
    def leaf_rules(self) -> list[int]:
        rules = self.lone.finest(self.options.proba)[1]
        return [rules[leaf] for leaf in self._leaves]

    @cached_property
    def leaf_amounts(self) -> AmountTable:
        """What each leaf in the tables adds to a forest's scores, or gives as probabilities."""
        if self.forest.combine:
            trees, spell = self.forest.trees, self.spelling.amount
            sizes = np.concatenate([np.diff(t.value_start)[t.feature == LEAF] for t in trees])
            outputs = np.concatenate([tree.outputs for tree in trees]).tolist()
            amounts = np.concatenate([tree.values for tree in trees]).tolist()
        else:
            shares, spell = (
                [self.lone.shares.answers[n] for n in self._leaves],
                self.spelling.number,
            )
            sizes = np.array([len(each) for each in shares])
            outputs, amounts = map(
                list, zip(*(pair for each in shares for pair in each), strict=True)
            )
        return AmountTable([0, *np.cumsum(sizes).tolist()], outputs, [*map(spell, amounts)])

    @property
    def n_rules(self) -> int:
        return self.lone.prediction.tree.n_leaves

    @property
    def read_by_trees(self) -> list[Input]:
        read = {column for code in self.code.values() for column in code.inputs}
        return [column for column in self.inputs if column in read]

    @property
    def inner_functions(self) -> list[tuple[Function, Gives]]:
        """Those that are no entry points, each before the ones that it calls."""
        first = 0 if self.forest.combine else 1
        return [
            (each, code.gives) for code in self.code.values() for each in code.functions[first:]
        ]

    @property
    def adds_amounts(self) -> bool:
        """Whether some tree of a forest, as ifs, adds to several scores."""
        return bool(self.forest.combine) and any(c.gives == "amounts" for c in self.code.values())

    @property
    def base(self) -> list[Any]:
        """Where a forest's scores start."""
        return [*map(self.spelling.amount, self.forest.combine.base if self.forest.combine else ())]

    @property
    def second_wins(self) -> str:
        """The test of a lone score for two classes, without its left side."""
        threshold = self.forest.combine.threshold if self.forest.combine else 0.0
        if threshold == math.nextafter(0.0, -1.0):
            return f">= {self.spelling.amount(0.0)}"
        return f"> {self.spelling.amount(threshold)}"

    @property
    def needs_exp(self) -> bool:
        is_linked = self.forest.combine is not None and self.forest.combine.link != "identity"
        return is_linked and (self.options.proba or self.forest.classes is None)

    def missing_bounds(self, feature: Feature) -> tuple[Any, Any]:
        """The ends of a missing range, rounded inwards to the file's floats."""
        low, high = feature.missing_range or (math.inf, -math.inf)
        low = -float(floor_float32(-low)) if self.number_type == "float32" else low
        return self.spelling.cut(low), self.spelling.cut(high)

    @property
    def _features(self) -> list[Feature]:
        return [column.feature for column in self.inputs]

    @property
    def _finest(self) -> Walk:
        return self.lone.shares if self.options.proba else self.lone.prediction

    @property
    def _with_finest_tree(self) -> Forest:
        return replace(self.forest, trees=(self._finest.tree,))

    @property
    def _leaves(self) -> list[int]:
        return np.flatnonzero(self._finest.tree.feature == LEAF).tolist()
