"""How one file names its inputs, and spells its categories, classes and numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from treecomp.codegen.language import Constants, Language, Spell
from treecomp.codegen.literals import mentioned
from treecomp.codegen.names import Namespace, identifier, words
from treecomp.features import FLAG_WORDS, Category, Feature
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
    def spellings(self) -> list[tuple[str, int]]:
        """Each text that names a category, with its code, in the order of their bytes.

        C has no parser of numbers without its library, so the usual spellings of each are listed.
        """
        found = {"": self.feature.missing_code}
        for code, category in enumerate(self.feature.categories):
            if isinstance(category, str):
                found[category] = code
            elif isinstance(category, int) or category.is_integer():
                found |= {f"{int(category)}": code, f"{int(category)}.0": code}
            else:
                found[repr(category)] = code
        for word, number in FLAG_WORDS.items():
            if self.feature.is_numbered and number in self.feature.codes:
                found |= dict.fromkeys(
                    (word, word.title(), word.upper()), self.feature.codes[number]
                )
        # NUL would end the text.
        return sorted(pair for pair in found.items() if "\0" not in pair[0])

    @cached_property
    def whole_numbers(self) -> list[tuple[int, int]]:
        """Each whole number that names a category and fits 64 bits, with its code."""
        numbers = self.feature.number_codes.items() if self.feature.is_numbered else ()
        return [(int(n), code) for n, code in numbers if abs(n) < 2**63 and n == int(n)]


@dataclass(frozen=True, eq=False)
class Spelling:
    inputs: dict[int, Input]  # by feature index
    classes: Sequence[Any]
    cut: Spell
    number: Spell
    amount: Spell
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
    spelling = Spelling(inputs, [*map(language.literal, forest.classes or ())], *spellers)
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
