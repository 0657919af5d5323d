"""How one file names its inputs, and spells its categories, classes and numbers."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from treecomp.codegen.language import Constants, Language, Spell
from treecomp.codegen.literals import mentioned
from treecomp.codegen.names import Namespace, identifier, words
from treecomp.features import LONGEST_CODE, Category, Feature
from treecomp.support.notation import lowered
from treecomp.tree import Forest


@dataclass(frozen=True, eq=False)
class Input:
    """A column that the file reads."""

    feature: Feature
    id: str
    stem: str  # in snake case, for longer names, which need not keep clear of a keyword
    place: int  # among the file's inputs
    literals: Sequence[Any]  # by code: each category, a missing value, and if typed, an unseen one
    type: str = ""  # of a typed language's categories
    names: Sequence[str] = ()  # its constants as they are declared

    @cached_property
    def mention(self) -> str:
        """Its name, for comments."""
        return mentioned(self.feature.name)

    @cached_property
    def texts(self) -> list[tuple[str, int, bool]]:
        """In order, each text that names a code, and whether it does so in any letter case."""
        known = self.feature.folded | self.feature.listed
        return sorted((text, code, text in self.feature.folded) for text, code in known.items())

    @cached_property
    def aliases(self) -> list[tuple[Category, int]]:
        """The texts and numbers that stand for a code, besides the categories themselves."""
        named: dict[Any, int] = {**self.feature.listed, **self.feature.number_codes}
        return [pair for pair in named.items() if pair[0] not in self.feature.codes]

    @cached_property
    def folds_plainly(self) -> bool:
        """Whether lowering each listed text that is no short code gives `Feature.folded`."""
        listed, folded = self.feature.listed.items(), self.feature.folded
        lower = [(lowered(text), code) for text, code in listed if len(text) > LONGEST_CODE]
        return set(lower) == folded.items() or self.feature.exact or self.feature.is_numbered

    @cached_property
    def whole_numbers(self) -> list[tuple[int, int]]:
        """Each whole number that names a category and fits 64 bits, with its code."""
        numbers = self.feature.number_codes.items() if self.feature.is_numbered else ()
        return [(int(n), code) for n, code in numbers if abs(n) < 2**63 and n == int(n)]

    @cached_property
    def form(self) -> dict[str, Any]:
        """What sets its numbers or dates in text apart from plain ones, by field."""
        form = self.feature.dates or self.feature.notation
        return {
            name: each for name, each in asdict(form).items() if each != getattr(type(form), name)
        }

    def written(self, cut: float) -> str | None:
        """A cut on dates as text, if that reads back as the same place."""
        text = self.feature.written(cut)
        return text if text and self.feature.stated_number(text) == cut // 1 else None


@dataclass(frozen=True, eq=False)
class Spelling:
    inputs: dict[int, Input]  # by feature index
    classes: Sequence[Any]
    cut: Spell
    number: Spell
    amount: Spell
    date: Callable[[str, Any], Any]
    label_type: str = ""  # of a typed language's classes
    class_names: Sequence[str] = ()  # their constants as they are declared


def spelling_for(forest: Forest, used: Sequence[int], language: Language) -> Spelling:
    ids, stems, inputs = Namespace(language.reserved), Namespace(), {}
    for place, index in enumerate(used):
        feature = forest.features[index]
        wish = identifier(feature.name, f"column_{index + 1}", language.any_script)
        values = (*feature.categories, None) if feature.is_categorical else ()
        literals = [language.category(value) for value in values]
        name = ids.claim(language.style(wish))
        inputs[index] = Input(feature, name, stems.claim(wish), place, literals)

    def number(value: float) -> Any:
        return language.literal(value + 0.0)  # the model file holds no -0.0

    spellers = language.cut or number, language.number or number, language.amount or number
    spelling = Spelling(
        inputs, [*map(language.literal, forest.classes or ())], *spellers, language.date
    )
    return _typed(spelling, forest, language.constants) if language.constants else spelling


def _typed(spelling: Spelling, forest: Forest, style: Constants) -> Spelling:
    """Puts constants in place of categories and classes."""
    shared = Namespace(style.reserved)

    def named(owner: str, values: Sequence[Category], *last: str) -> dict[str, Any]:
        type_name = shared.claim(style.type(owner))
        space = Namespace(style.reserved) if style.scoped else shared
        ours = [space.claim(style.name(owner, word)) for word in last]  # these keep their names
        wishes = (words(str(value)) or f"value_{code}" for code, value in enumerate(values))
        names = [*(space.claim(style.name(owner, wish)) for wish in wishes), *ours]
        literals = [style.used_as.format(type=type_name, name=name) for name in names]
        return {"type": type_name, "names": names, "literals": literals}

    labels = named("", forest.classes or ())
    inputs = {
        index: replace(each, **named(each.stem, each.feature.categories, "missing", "unseen"))
        for index, each in spelling.inputs.items()
        if each.feature.is_categorical
    }
    return replace(
        spelling,
        inputs=spelling.inputs | inputs,
        classes=labels["literals"],
        label_type=labels["type"],
        class_names=labels["names"],
    )
