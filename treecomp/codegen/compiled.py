"""What compiled languages with a standard library share: their tables, and readers of text."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from treecomp.codegen.bit_sweep import BLOCK, BitSweep, plan_bit_sweep
from treecomp.codegen.header import DATE_COUNTS
from treecomp.codegen.literals import quoted, starts
from treecomp.codegen.program import Code, Program
from treecomp.codegen.spelling import Input
from treecomp.codegen.tables import NumberList
from treecomp.features import Category
from treecomp.support.dates import ISO_PATTERN, TIME_PATTERN, DateForm
from treecomp.support.notation import NUMBER_WORDS, PLAIN, Notation

_SWEPT_NODES = 500  # a forest with more has tables for batches, even beside its ifs
_SWEPT_LEAVES = 2048  # in a tree; with more, a walk down its paths is as fast
_LONE_LANES = 16  # rows that walk a lone tree together; they lie on the stack


def _letters(text: str) -> str:
    return re.sub(r"[ _]|(?<=[a-z])-(?=[a-z])", "", text.lower())


class CompiledProgram(Program):
    entry_walks = ("predict", "rule")

    @property
    def shorthands(self) -> dict[str, Any]:
        words = {word: number for word, number in NUMBER_WORDS.items() if number == number}
        patterns = {"iso_pattern": ISO_PATTERN, "time_pattern": TIME_PATTERN}
        return {"number_words": words, **patterns}

    @staticmethod
    def names_mislead(names: Sequence[str], values: Sequence[Category]) -> bool:
        """Whether some constant's name does not end in its value, letter case and spaces aside."""
        pairs = zip(names, values, strict=False)
        return not all(_letters(name).endswith(_letters(str(value))) for name, value in pairs)

    @staticmethod
    def field_note(column: Input) -> str:
        """What a field's name leaves unsaid."""
        feature = column.feature
        notes = [quoted(feature.name)] * (_letters(column.id) != _letters(feature.name))
        return ", ".join(notes + ([DATE_COUNTS[feature.dates.counts]] if feature.dates else []))

    @staticmethod
    def named(column: Input, codes: Mapping[Any, int]) -> list[tuple[Any, str]]:
        return [(key, column.literals[code]) for key, code in codes.items()]

    @property
    def is_strict(self) -> bool:
        """Whether the entry points can fail. It follows the option alone, so that they stay put."""
        return self.options.unknown == "error"

    @property
    def entry_points(self) -> dict[str, str]:
        """What each gives, by its name in snake case. All but the rule have a batch too."""
        found = {"predict": f"the {'class' if self.forest.classes else 'number'} for one record"}
        if self.options.proba:
            found["predict_proba"] = "the probability of each class, in their order"
        if self.options.rule:
            found["rule"] = "the number of the rule that gives the answer"
        if self.forest.combine:
            found["scores"] = self.scores_are.removesuffix(".").lower()
        return found

    @cached_property
    def sweep(self) -> BitSweep | None:
        is_large = sum(tree.n_nodes for tree in self.forest.trees) > _SWEPT_NODES
        is_wanted = self.forest.combine and self.inputs and self.options.wants_tables(is_large)
        plan = plan_bit_sweep(self.forest, self.ranks, _SWEPT_LEAVES) if is_wanted else None
        if not plan:
            return None
        # For a row, in steps down nested ifs, as measured in all three languages.
        steps = sum(math.log2(tree.n_leaves) for tree in self.forest.trees)
        masking = (len(plan.split_nodes) + len(plan.merges)) / 140
        swept = 2.5 * len(self.inputs) + masking + len(self.forest.trees) / 2
        return plan if not is_large or swept < steps * (2 if self.as_tables else 1) else None

    @property
    def calls(self) -> list[Code]:
        """A forest's trees by score. Those of a score are alike, which helps predict branches."""
        calls = list(self.code.values())
        is_mixed = any(code.gives == "amounts" for code in calls)  # then the order sets the sums
        return calls if is_mixed else sorted(calls, key=lambda code: code.output)

    def takes_blocks(self, entry_point: str) -> bool:
        """Whether its batch takes the rows a block at a time, and not one by one."""
        return self.sweep is not None if self.base else self.as_tables and entry_point == "predict"

    @property
    def has_tables(self) -> bool:
        """Whether some entry point reads tables, be it only a batch."""
        return self.as_tables or self.sweep is not None

    @property
    def block(self) -> int:
        """The rows, or the trees, that are taken at a time."""
        return BLOCK if self.forest.combine else _LONE_LANES

    @cached_property
    def leaf_bits(self) -> int:
        return (max(tree.n_leaves for tree in self.forest.trees) - 1).bit_length()

    @property
    def leaf_width(self) -> int:
        """The bits that a sweep gives each row's leaf, where it packs several into a word."""
        return 8 if self.leaf_bits <= 8 else 16

    @property
    def lowest_bits(self) -> str:
        """A word with the lowest bit of each such place set, in hexadecimal."""
        return "1".zfill(self.leaf_width // 4) * (64 // self.leaf_width)

    @cached_property
    def adjusted(self) -> list[Input]:
        """The inputs that the rules do not take as they are given."""
        read = self.inputs if self.has_tables else self.read_by_trees
        return [c for c in read if c.feature.missing_range or c.feature.missing_as is not None]

    @cached_property
    def number_readers(self) -> dict[Notation | DateForm, Input]:
        """Each way to write numbers or dates but the plain one, with the first input to use it."""
        readers: dict[Notation | DateForm, Input] = {}
        for column in (*self.numeric, *self.numbered):
            readers.setdefault(column.feature.dates or column.feature.notation, column)
        readers.pop(PLAIN, None)
        return readers

    def reader_of(self, column: Input) -> Input | None:
        return self.number_readers.get(column.feature.dates or column.feature.notation)

    @cached_property
    def needs(self) -> set[str]:
        """The helpers for text that the file needs."""
        readers = self.number_readers
        needs = {
            "numbers": any(column.feature.reads_numbers for column in self.inputs),
            "notations": any(isinstance(each, Notation) for each in readers),
            "dates": any(isinstance(each, DateForm) for each in readers),
            "words": any(not column.feature.exact for column in self.worded),
            "swaps": readers,
            "trim": self.numbered,
        }
        found = {name for name, is_needed in needs.items() if is_needed}
        return found | ({"trim"} if "words" in found else set()) | ({"missing"} if found else set())

    @cached_property
    def number_lists(self) -> list[NumberList]:
        found = self._walk_lists() if self.as_tables else []
        if self.as_tables and not self.base:
            is_float = not self.forest.classes
            found.append(NumberList("answers", self.leaf_values, is_float, "By leaf."))
        if self.as_tables and self.options.rule:
            found.append(NumberList("rules", self.leaf_rules))
        if self.has_tables and self.has_amounts:
            found += self.amounts.lists
        if self.sweep:
            found += self._rank_lists() + self.sweep.lists(self.sweep.merges)
        if self.forest.combine:
            found.append(NumberList("base", [*self.forest.combine.base], True))
        return found + self.link_lists

    def _walk_lists(self) -> list[NumberList]:
        tables = self.tables
        places = [-1 - at if self.inputs[at].literals else at for at in tables.places]
        splits = zip(places, tables.lows, tables.highs, tables.otherwise, strict=True)
        about = "Four to a split: its input's place, and the links for low, high and missing."
        if self.categorical:
            about += (
                "\nFor a category: -1 minus the place, a range of routes, and any other's link."
            )
        link = "A link is a split's number, or for a leaf, -1 minus its number."
        return [
            NumberList("roots", tables.roots, about=link),
            NumberList("splits", [*chain(*splits)], about=about),
            *[NumberList("cuts", tables.cuts, True)] * bool(self.numeric),
            *[NumberList("route_codes", tables.route_codes)] * bool(self.categorical),
            *[NumberList("route_links", tables.route_links)] * bool(self.categorical),
        ]

    def _rank_lists(self) -> list[NumberList]:
        cuts = [each.tolist() for each in self.ranks.cuts]
        return [
            NumberList("rank_starts", starts(cuts), about="Each input's range of distinct cuts."),
            NumberList("rank_cuts", [*chain(*cuts)], True),
            NumberList("mask_starts", self.ranks.slot_starts, about="Each input's range of masks."),
        ]
