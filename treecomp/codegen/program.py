"""All that a template is told about one file. Each part is worked out when it is first read."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from treecomp.codegen.code_options import CodeOptions
from treecomp.codegen.cut_ranks import CutRanks
from treecomp.codegen.header import Header, header_for
from treecomp.codegen.language import Language
from treecomp.codegen.names import Namespace, words
from treecomp.codegen.spelling import Input, Spelling, spelling_for
from treecomp.codegen.steps import Branches, Function, Step, functions_of
from treecomp.codegen.tables import LeafAmounts, NumberList, Tables, link_lists
from treecomp.codegen.walks import Gives, LoneTree, Walk, member_walk, with_row_counts
from treecomp.core.fingerprint import fingerprint
from treecomp.core.flat_forest import FlatForest
from treecomp.core.rules import Merged
from treecomp.tree import LEAF, Forest, Link, Tree

if TYPE_CHECKING:
    from treecomp.codegen.fixed_point import FixedPoint


@dataclass(frozen=True)
class Code:
    """One walk as functions. The first is the way in."""

    gives: Gives
    output: int
    functions: list[Function]

    @property
    def inputs(self) -> list[Input]:
        return self.functions[0].inputs


class Program:
    number_type = "float64"  # of numeric inputs, as NumPy names it
    fixed: "FixedPoint | None" = None  # where sums and probabilities are whole numbers
    entry_walks: Collection[str] = ("predict", "shares", "rule")  # these start in an entry point

    def __init__(self, forest: Forest, language: Language, options: CodeOptions) -> None:
        self.forest, self.language, self.options = options.applied_to(forest), language, options
        self._given = forest

    @property
    def shorthands(self) -> dict[str, Any]:
        """More names for all of the language's templates."""
        return {}

    def finished(self, text: str) -> str:
        """A last change to the rendered text, which few languages need."""
        return text

    @cached_property
    def lone(self) -> LoneTree:
        return LoneTree(self.forest, self.options.by)

    @cached_property
    def used(self) -> Sequence[int]:
        """The features to read. Merging can leave one with no bearing on any answer."""
        return (self.forest if self.options.unknown == "error" else self._tabled).used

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
    def dated(self) -> list[Input]:
        return [column for column in self.numeric if column.feature.dates]

    @cached_property
    def measured(self) -> list[Input]:
        """The numeric inputs that hold no dates."""
        return [column for column in self.numeric if not column.feature.dates]

    @property
    def truncates(self) -> bool:
        """Whether some input drops the fraction of a number to find its category."""
        return any(column.feature.truncates for column in self.numbered)

    @cached_property
    def notation_fields(self) -> set[str]:
        """The fields of `Notation` that some input sets. The file reads no more than those."""
        return {name for column in (*self.measured, *self.numbered) for name in column.form}

    @cached_property
    def date_fields(self) -> set[str]:
        """The same for `DateForm`."""
        return {name for column in self.dated for name in column.form}

    @cached_property
    def date_cuts(self) -> dict[str, int]:
        """The number that each date in a test stands for."""
        steps = (s for code in self.code.values() for each in code.functions for s in each.steps)
        dated = ((s.note, s.input) for s in (steps if self.dated else ()) if s.input and s.note)
        return dict(sorted((text, int(column.feature.number(text))) for text, column in dated))

    @cached_property
    def category_tables(self) -> dict[Input, str]:
        """A distinct name in upper case for each categorical input's table."""
        names = Namespace()
        return {column: names.claim(f"KNOWN_{column.stem.upper()}") for column in self.categorical}

    @property
    def restores_spaces(self) -> bool:
        """Whether a record may have spaces in a name where the model has underscores."""
        return self.forest.lost_spaces and any("_" in each.feature.name for each in self.inputs)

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
        """Of the model that was given. The header records the options that changed it."""
        return fingerprint(self._given)

    @cached_property
    def header(self) -> Header:
        features = [column.feature for column in self.inputs]
        return header_for(self.forest, features, self.fingerprint, self.options)

    @cached_property
    def as_tables(self) -> bool:
        return self.options.wants_tables(self.prefers_tables)

    @property
    def prefers_tables(self) -> bool:
        return self.n_nodes > self.language.limits.table_nodes

    @property
    def n_nodes(self) -> int:
        trees = self.forest.trees if self.forest.combine else [each.tree for each in self.walks]
        return sum(tree.n_nodes for tree in trees)

    @cached_property
    def walks(self) -> list[Walk]:
        if self.forest.combine:
            walks = [member_walk(tree, f"tree_{n}") for n, tree in enumerate(self.forest.trees)]
            weighted = self.forest.weighted
            return [with_row_counts(w, weighted) for w in walks] if self.is_scorecard else walks
        shares = [self.lone.shares] if self.options.proba else []
        return [self.lone.prediction, *shares, *([self.lone.rule] if self.options.rule else [])]

    @property
    def code(self) -> dict[str, Code]:
        """By name: "predict", "shares" and "rule", or a forest's trees. Empty with tables."""
        return {} if self.as_tables else self.as_ifs

    @cached_property
    def as_ifs(self) -> dict[str, Code]:
        """The code that the file has, or would have without tables."""
        found = {}
        for walk in self.walks:
            branches = self.branches(walk)
            functions = functions_of(branches, self.language, self.refuses)
            found[walk.name] = Code(branches.gives, walk.output, functions)
        return found

    def branches(self, walk: Walk) -> Branches:
        return Branches(walk, self.spelling, in_forest=self.forest.combine is not None)

    @cached_property
    def flat(self) -> FlatForest:
        return FlatForest.of(self._tabled)

    @cached_property
    def ranks(self) -> CutRanks:
        return CutRanks(self.flat)

    @cached_property
    def tables(self) -> Tables:
        return Tables.of(
            self.flat, [self.spelling.inputs[index].place for index in self._tabled.used]
        )

    @property
    def has_amounts(self) -> bool:
        """Whether leaves add to scores or probabilities, rather than only answer."""
        return self.forest.combine is not None or self.options.proba

    @cached_property
    def listed_amounts(self) -> LeafAmounts:
        return LeafAmounts.listed(self.flat)

    @cached_property
    def amounts(self) -> LeafAmounts:
        n_outputs = len(self.base) or len(self.forest.classes or ()) or 1
        return LeafAmounts.in_rows(self.flat, n_outputs, is_sum=bool(self.base))

    @property
    def leaf_values(self) -> list[Any]:
        """The class's index, or the number, of each leaf in a lone tree's tables."""
        answers = self.lone.labelled(self._finest).answers
        return [answers[leaf] for leaf in _leaves(self._finest.tree)]

    @property
    def leaf_answers(self) -> list[Step]:
        """The same as they are spelled, with their evidence."""
        branches = self.branches(self.lone.labelled(self._finest))
        return [branches.answer(leaf, 1) for leaf in _leaves(self._finest.tree)]

    @property
    def leaf_rules(self) -> list[int]:
        numbers = self.lone.rule_numbers(self._finest).tolist()
        return [numbers[leaf] for leaf in _leaves(self._finest.tree)]

    @property
    def n_rules(self) -> int:
        return self.lone.by_rules.tree.n_leaves

    @property
    def read_by_trees(self) -> list[Input]:
        read = {column for code in self.code.values() for column in code.inputs}
        return [column for column in self.inputs if column in read]

    @property
    def inner_functions(self) -> list[tuple[Function, Gives]]:
        """Those that are no entry points, each before the ones that it calls."""
        return [
            (each, code.gives)
            for name, code in self.code.items()
            for each in code.functions[name in self.entry_walks :]
        ]

    @property
    def is_scorecard(self) -> bool:
        """Whether a forest was trained to be read: few leaves, with short amounts."""
        return self.forest.origin == "boosted"

    @property
    def is_too_long_to_read(self) -> bool:
        """Whether a forest's code may as well be laid out for speed alone."""
        return bool(self.forest.combine) and self.n_nodes > 1000 and not self.is_scorecard

    @cached_property
    def score_ids(self) -> list[str]:
        """A name for each of a forest's scores, in snake case."""
        if len(self.base) == 1:
            return ["score"]
        names = Namespace(column.id for column in self.inputs)
        wishes = (words(str(each)) or n for n, each in enumerate(self.forest.classes or ()))
        return [names.claim(f"score_{wish}") for wish in wishes]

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
    def verdict(self) -> Literal["number", "second", "highest"]:
        """What the scores give: a number, one of two classes, or the class of the highest."""
        classes, combine = self.forest.classes, self.forest.combine
        if classes is None:
            return "number"
        return "second" if combine and len(combine.base) < len(classes) else "highest"

    @property
    def links(self) -> tuple[Link, ...]:
        """A forest's links, if any answer of this file needs them."""
        combine = self.forest.combine
        if combine and (self.options.proba or self.verdict == "number" or combine.decides_last):
            return combine.links
        return ()

    @property
    def link_lists(self) -> list[NumberList]:
        return link_lists(self.links)

    def has_link(self, *kinds: str) -> bool:
        return any(link.kind in kinds for link in self.links)

    @property
    def needs_exp(self) -> bool:
        return self.has_link("exp", "sigmoid", "softmax")

    @property
    def scores_are(self) -> str:
        """The sentence that describes a forest's scores."""
        kinds = [link.kind for link in self.forest.combine.links] if self.forest.combine else []
        steps = f"the {kinds[0]} function" if len(kinds) == 1 else "calibration"
        return f"What the trees add up to{f', before {steps}' if kinds else ''}."

    @property
    def _finest(self) -> Merged:
        if self.options.proba:
            return self.lone.by_shares
        return self.lone.by_rules if self.options.rule else self.lone.by_labels

    @cached_property
    def _tabled(self) -> Forest:
        """The trees that give every answer. A lone one holds its probabilities, if those are."""
        if self.forest.combine:
            return self.forest
        tree = self.lone.with_shares if self.options.proba else self._finest.tree
        return replace(self.forest, trees=(tree,))


def _leaves(tree: Tree) -> list[int]:
    return np.flatnonzero(tree.feature == LEAF).tolist()
