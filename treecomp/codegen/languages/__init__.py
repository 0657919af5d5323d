"""The languages: each module here has a `LANGUAGE`, and a folder of templates under its name."""

import pkgutil
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from treecomp.codegen.code_options import TEMPLATE, CodeOptions
from treecomp.codegen.language import Language
from treecomp.support.errors import no_such
from treecomp.support.options import Option, declared, given


@cache
def languages() -> dict[str, Language]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return {name: import_module(f"{__name__}.{name}").LANGUAGE for name in names}


def suffixes() -> list[str]:
    return [suffix for language in languages().values() for suffix in language.suffixes]


def language_of(path: Path) -> Language | None:
    suffix = path.suffix.lower()
    return next((each for each in languages().values() if suffix in each.suffixes), None)


@cache
def code_options() -> dict[str, Option]:
    """Every language's options, with help that names the languages where not all heed one."""
    titles: dict[str, dict[Option, list[str]]] = {}
    for language in languages().values():
        for name, option in declared(cast(type, language.options)).items():
            titles.setdefault(name, {}).setdefault(option, []).append(language.title)
    found = {}
    for name, meanings in titles.items():
        helps = (
            f"{', '.join(some)}: " * (len(some) < len(languages())) + option.help
            for option, some in meanings.items()
        )
        found[name] = replace(next(iter(meanings)), help=" ".join(helps))
    return found | {"template": TEMPLATE}


def settled(holder: type[CodeOptions], options: Mapping[str, Any], stem: str = "") -> CodeOptions:
    """A language passes over the options that are not its own, but a mistake in them is named."""
    known = code_options() | declared(cast(type, holder))
    for name in options:
        if name not in known:
            raise no_such("option", name, known)
    values = {name: known[name].checked(name, value) for name, value in given(options).items()}
    own = {each.name: values[each.name] for each in fields(holder) if each.name in values}
    return holder(**holder.named_after(stem) | own)
