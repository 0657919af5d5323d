"""A feature's fields in the model file, their checks, and their part in the fingerprint."""

import re
from dataclasses import asdict
from typing import Any, get_args

from treecomp.core.fields import (
    check_categories,
    float_field,
    is_finite,
    is_text,
    list_field,
    require,
)
from treecomp.features import Feature, Kind
from treecomp.support.dates import Counts, DateForm, Order
from treecomp.support.notation import OTHER_MARK, PLAIN, Notation

_MOST_SWAPS = 200
_UNIT = re.compile(r"(?![-+.,eE]+$)[^-+0-9\s]([^0-9]*[^0-9\s])?")  # no numeral holds one


def feature_fields(feature: Feature) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": feature.name, "kind": feature.kind}
    if feature.is_categorical:
        fields["categories"] = feature.categories
    if feature.missing_range:
        fields["missing_range"] = feature.missing_range
    if feature.fill is not None:
        fields["fill"] = feature.fill
    return fields | reading_fields(feature)


def reading_fields(feature: Feature) -> dict[str, Any]:
    """Those that version 1 lacks, where set. The fingerprint takes them too."""
    fields = {
        "spellings": dict(feature.spellings) or None,
        "exact": feature.exact or None,
        "missing_as": feature.missing_as,
        "notation": None if feature.notation == PLAIN else asdict(feature.notation),
        "dates": feature.dates and asdict(feature.dates),
        "truncates": feature.truncates or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def read_feature(fields: dict[str, Any]) -> Feature:
    return Feature(
        fields["name"],
        fields["kind"],
        tuple(list_field(fields, "categories")) if "categories" in fields else (),
        tuple(float_field(fields, "missing_range").tolist()) if "missing_range" in fields else None,
        float(fields["fill"]) if "fill" in fields else None,
        tuple(_object_field(fields, "spellings").items()),
        fields.get("exact", False),
        fields.get("missing_as"),
        Notation(**_form_fields(fields, "notation")) if "notation" in fields else PLAIN,
        DateForm(**_form_fields(fields, "dates")) if "dates" in fields else None,
        fields.get("truncates", False),
    )


def _object_field(fields: dict[str, Any], name: str) -> dict[str, Any]:
    entries = fields.get(name, {})
    if not isinstance(entries, dict):
        raise TypeError(f'"{name}" is not an object')
    return entries


def _form_fields(fields: dict[str, Any], name: str) -> dict[str, Any]:
    form = _object_field(fields, name)
    return form | {"swaps": tuple(map(tuple, list_field(form, "swaps")))}


def check_feature(feature: Feature) -> None:
    require(is_text(feature.name), "a column name is not text")
    require(feature.kind in get_args(Kind), f'column "{feature.name}" is of no known kind')
    require(feature.is_categorical or not feature.categories, "a numeric column has categories")
    check_categories(feature.categories, f'the categories of "{feature.name}"')
    bounds = feature.missing_range
    require(
        bounds is None or (len(bounds) == 2 and all(map(is_finite, bounds))),
        f'the missing range of "{feature.name}" is not two numbers',
    )
    fill = feature.fill
    require(
        fill is None or (is_finite(fill) and bounds and not bounds[0] <= fill <= bounds[1]),
        f'the fill of "{feature.name}" is not a number outside its missing range',
    )
    for part, is_sound in (
        ("spellings", _has_sound_spellings(feature)),
        ("notation", _has_sound_notation(feature)),
        ("form of date", _has_sound_dates(feature)),
    ):
        require(is_sound, f'the {part} of "{feature.name}" cannot be used')


def _has_sound_spellings(feature: Feature) -> bool:
    def is_code(code: Any, stop: int) -> bool:
        return type(code) is int and 0 <= code < stop and feature.is_categorical

    return (
        type(feature.exact) is type(feature.truncates) is bool
        and (feature.is_numbered or not feature.truncates)
        and not (feature.exact and (feature.is_numbered or not feature.is_categorical))
        and (feature.missing_as is None or is_code(feature.missing_as, feature.missing_code))
        and all(
            is_text(text) and text and text not in feature.codes
            and is_code(code, feature.unseen_code)
            for text, code in feature.spellings
        )
    )  # fmt: skip


def _has_sound_notation(feature: Feature) -> bool:
    notation = feature.notation
    return notation is PLAIN or (
        notation.decimal in tuple(OTHER_MARK)
        and notation.group in ("", " ", "'", OTHER_MARK[notation.decimal])
        and all(
            is_text(unit) and (not unit or _UNIT.fullmatch(unit))
            for unit in (notation.prefix, notation.suffix)
        )
        and _are_sound_swaps(notation.swaps)
        and not any(re.fullmatch("[-+.,eE0-9]+", old) for old, _ in notation.swaps)
    )


def _has_sound_dates(feature: Feature) -> bool:
    form = feature.dates
    return form is None or (
        feature.kind == "numeric"
        and feature.missing_range is None
        and form.counts in get_args(Counts)
        and form.order in get_args(Order)
        and form.separator in tuple("-/. ")
        and type(form.short_year) is type(form.twelve_hour) is bool
        and _are_sound_swaps(form.swaps)
    )


def _are_sound_swaps(swaps: Any) -> bool:
    """No swap makes a text longer, so C can work in a buffer of the cell's size."""
    return len(swaps) <= _MOST_SWAPS and all(
        len(swap) == 2 and all(map(is_text, swap)) and swap[0] and swap[1].isascii()
        and len(swap[1]) <= len(swap[0])
        for swap in swaps
    )  # fmt: skip
