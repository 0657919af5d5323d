"""Reads and checks single values that come from outside, as a model file's do."""

import math
from typing import Any

import numpy as np

from treecomp.features import Category
from treecomp.support.errors import TreecompError
from treecomp.tree import Floats, Ints

INFINITIES = {"inf": math.inf, "-inf": -math.inf}  # JSON has no literal for them


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise TreecompError(fault)


def is_text(value: object) -> bool:
    # A lone surrogate is valid JSON, but cannot be written out again.
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def is_finite(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def check_categories(categories: tuple[Category, ...], owner: str) -> None:
    require(
        all(is_text(each) and each for each in categories)
        or all(isinstance(each, int | float) and each == each for each in categories),
        f"{owner} must be all text or all numbers, and none missing",
    )
    require(len(set(categories)) == len(categories), f"{owner} have a repeat")


def list_field(fields: dict[str, Any], name: str) -> list[Any]:
    entries = fields[name]
    if not isinstance(entries, list):
        raise TypeError(f'"{name}" is not a list')
    return entries


def int_field(fields: dict[str, Any], name: str) -> Ints:
    entries = list_field(fields, name)
    if not set(map(type, entries)) <= {int}:
        raise TypeError(f'"{name}" must hold whole numbers')
    return np.array(entries, np.int32)


def float_field(fields: dict[str, Any], name: str) -> Floats:
    entries = list_field(fields, name)
    types = set(map(type, entries))
    if str in types:
        entries = [INFINITIES.get(each) if type(each) is str else each for each in entries]
        types = set(map(type, entries))
    if not types <= {int, float}:
        raise TypeError(f'"{name}" must hold numbers')
    return np.array(entries, np.float64)
