"""SQL: one SELECT, which reads the columns in stages and walks each tree as a CASE."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from treecomp.codegen.code_options import CodeOptions
from treecomp.codegen.dialects import DIALECTS, LINE_BREAK
from treecomp.codegen.language import Language
from treecomp.codegen.program import Program
from treecomp.codegen.spelling import Spelling, spelling_for
from treecomp.codegen.sql_clauses import Clause, clauses_of
from treecomp.codegen.sql_reading import CategoryReading, SqlInput
from treecomp.codegen.steps import Branches, Step
from treecomp.codegen.walks import Walk, member_walk, number_walk
from treecomp.support.errors import TreecompError
from treecomp.support.options import Option
from treecomp.tree import LEAF, Forest

_MOST_WALKS = 64  # of one tree; with more outputs it is walked once, for the number of its leaf


def _kept(value: Any) -> tuple[str, ...]:
    columns = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(column, str) and column for column in columns):
        raise TreecompError(f"keep must be the names of columns, not {value!r}")
    return tuple(dict.fromkeys(columns))


@dataclass(frozen=True)
class SqlOptions(CodeOptions):
    dialect: Annotated[str, Option("the engine. Default: sqlite.", choices=(*DIALECTS,))] = "sqlite"
    table: Annotated[str, Option("the table to read. Default: data.")] = "data"
    keep: Annotated[
        tuple[str, ...],
        Option("a column to pass through. Repeat it for more.", "COL", repeats=True, check=_kept),
    ] = ()


class ByLeaf(NamedTuple):
    """One output of a tree, which is zero at any leaf that is not listed."""

    column: str  # that holds the leaf's number
    amounts: dict[float, list[int]]  # each with the leaves that give it


Term = list[Clause] | ByLeaf


class _DatedBranches(Branches):
    def test(self, split: int, child: int, depth: int) -> Step:
        """Dates are compared as ISO text, which sorts as they do, above the empty text."""
        step, feature = super().test(split, child, depth), self.input(split).feature
        if feature.dates:
            cut, past_the_last_year = self.nodes.cut[split], "9999-13"
            text = past_the_last_year if cut == math.inf else feature.dates.written(cut)
            step.cut = f"'{text}'" if (feature.stated_number(text) or 0.0) <= cut else "''"
        return step


class Query(Program):
    options: SqlOptions
    inputs: list[SqlInput]  # type: ignore[assignment]

    def __init__(self, forest: Forest, language: Language, options: SqlOptions) -> None:
        self.dialect = dialect = DIALECTS[options.dialect]
        super().__init__(forest, replace(language, literal=dialect.literal), options)
        given = [*options.keep, *self.answer_names]
        if len(given) > dialect.most_columns:
            raise TreecompError(
                f"the query would give {len(given):,} columns, and {dialect.title} allows "
                f"{dialect.most_columns:,}; drop --proba, or choose another dialect"
            )
        self._check_distinct(given, "give")
        self._check_distinct([self.forest.features[index].name for index in self.used], "read")

    def finished(self, text: str) -> str:
        return text.replace(LINE_BREAK, "\n")

    def branches(self, walk: Walk) -> Branches:
        return _DatedBranches(walk, self.spelling, in_forest=self.forest.combine is not None)

    @cached_property
    def spelling(self) -> Spelling:
        spelling = spelling_for(self.forest, self.used, self.language)
        columns = dict(spelling.inputs)
        cuts: dict[int, set[float]] = defaultdict(set)
        tested: dict[int, set[int]] = defaultdict(set)
        for nodes in (walk.tree.lists for walk in self.walks):
            for split, index in enumerate(nodes.feature):
                if index != LEAF and self.forest.features[index].is_categorical:
                    tested[index].update(*map(nodes.members_of, nodes.cases(split)))
                else:
                    cuts[index].add(nodes.cut[split])
        for index, each in spelling.inputs.items():
            feature, reading = each.feature, None
            if feature.is_categorical:
                refuses = self.options.unknown == "error"
                codes = range(feature.unseen_code) if refuses else tested[index]
                reading = CategoryReading(feature, codes)
                each = replace(each, literals=[*map(self.dialect.literal, reading.texts)])
            columns[index] = SqlInput(
                **vars(each), dialect=self.options.dialect, cuts=cuts[index], categories=reading
            )
        return replace(spelling, inputs=columns)

    def parts_at(self, stage: int) -> list[tuple[SqlInput, str]]:
        """The columns that a stage of the reading adds: each for an input, by a macro."""
        staged = (each for each in self.inputs if stage < len(each.stages))
        return [(each, macro) for each in staged for macro in each.stages[stage]]

    @property
    def proba_names(self) -> list[str]:
        return [f"proba_{label}" for label in self.forest.classes or ()] * self.options.proba

    @cached_property
    def score_names(self) -> list[str]:
        """The inner columns that hold a forest's scores."""
        return [f"score {output}" for output in range(len(self.base))]

    @property
    def answer_names(self) -> list[str]:
        return ["prediction", *["rule"] * self.options.rule, *self.proba_names]

    @cached_property
    def walks(self) -> list[Walk]:
        """An expression has one value, so each class or score takes a walk of its own."""
        if not self.forest.combine:
            n_shares, lone = len(self.proba_names), self.lone
            shares = map(lone.share, range(n_shares)) if n_shares <= _MOST_WALKS else [lone.shares]
            return [lone.prediction, *([lone.rule] if self.options.rule else []), *shares]
        walks = []
        for number, tree in enumerate(self.forest.trees):
            if len(outputs := np.unique(tree.outputs).tolist()) <= _MOST_WALKS:
                walks += [number_walk(tree, output, "") for output in outputs]
            else:
                walks.append(member_walk(tree, f"tree {number}"))
        return walks

    @cached_property
    def leaf_columns(self) -> dict[str, list[Clause]]:
        """The expression for the leaf's number, of each walk that has many outputs."""
        return {
            f"leaf of {walk.name}": clauses_of(
                self.branches(replace(walk, gives="rule", answers=[*range(walk.tree.n_nodes)]))
            )
            for walk in self.walks
            if walk.gives == "amounts"
        }

    @cached_property
    def columns(self) -> list[Term]:
        """A lone tree's expression for each of `answer_names`."""
        columns: list[Term] = []
        for walk in self.walks:
            terms = self._terms(walk)
            outputs = range(len(self.proba_names)) if walk.gives == "amounts" else terms
            columns += (terms.get(output, ByLeaf("", {})) for output in outputs)
        return columns

    @cached_property
    def sums(self) -> list[list[list[Term]]]:
        """A forest's expressions by stage, then by score, in the order that they are added."""
        if not self.forest.combine:
            return []
        by_score: list[list[Term]] = [[] for _ in self.base]
        for walk in self.walks:
            for output, term in self._terms(walk).items():
                by_score[output].append(term)
        step, longest = self.dialect.longest_sum, max(1, *map(len, by_score))
        return [[terms[at : at + step] for terms in by_score] for at in range(0, longest, step)]

    @cached_property
    def stored_links(self) -> set[int]:
        """After how many links the scores are columns: before each that reads them repeatedly."""
        return {0, *(n for n, link in enumerate(self.links) if link.kind in ("piecewise", "logit"))}

    @property
    def deciding_links(self) -> int:
        """After how many links the highest score is sought."""
        return len(self.links) if self.forest.combine and self.forest.combine.decides_last else 0

    @cached_property
    def stage_kinds(self) -> list[tuple[str, int]]:
        """The macros of stages.j2 that the query runs through, each with its number."""
        n_reading = max((len(each.stages) for each in self.inputs), default=1)
        stages = [("parts", number) for number in range(n_reading)]
        stages += [("checked", 0)] * self.refuses + [("leaves", 0)] * bool(self.leaf_columns)
        stages += [("sums", number) for number in range(len(self.sums))]
        for n, kind in enumerate([*(link.kind for link in self.links), ""]):
            decides = bool(self.sums) and self.verdict == "highest" and n == self.deciding_links
            needs = {
                "stored": n and n in self.stored_links,
                "highest": decides or kind == "softmax",
                "total": kind in ("softmax", "normalize"),
            }
            stages += [(macro, n) for macro, is_needed in needs.items() if is_needed]
        return stages

    @property
    def is_fenced(self) -> bool:
        """Whether to keep the planner from copying a stage into each place that reads it."""
        is_large = bool(self.sums) or self.n_rules > 100 or len(self.stage_kinds) > 2
        return self.options.dialect == "postgres" or (self.options.dialect == "sqlite" and is_large)

    @property
    def reads_once(self) -> bool:
        """Whether SQLite does better to read all of a row's cells than each where it is tested."""
        n_tests = len(self.walks) * sum(len(each.cuts) for each in self.inputs)
        return self.options.dialect == "sqlite" and (self.is_fenced or n_tests > 2 * len(self.used))

    def _terms(self, walk: Walk) -> dict[int, Term]:
        """By output."""
        if walk.gives != "amounts":
            return {walk.output: clauses_of(self.branches(walk))}
        leaves: dict[int, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
        for leaf in np.flatnonzero(walk.tree.feature == LEAF).tolist():
            for output, amount in walk.answers[leaf]:
                leaves[output][amount].append(leaf)
        return {output: ByLeaf(f"leaf of {walk.name}", each) for output, each in leaves.items()}

    def _check_distinct(self, names: list[str], verb: str) -> None:
        for name, count in Counter(map(self.dialect.compared, names)).items():
            if count > 1:
                engine = self.dialect.title
                raise TreecompError(
                    f'the query would {verb} two columns that {engine} calls "{name}"'
                )


LANGUAGE = Language(
    "sql",
    "SQL",
    {".sql": f"one SELECT, for {', '.join(each.title for each in DIALECTS.values())}"},
    Query,
    SqlOptions,
    engines={name: {"dialect": name} for name in DIALECTS},
    reserved=("true", "false"),  # SQLite lets a column hide these
)
