"""A feature's fields in the model file, their checks, and their part in the fingerprint."""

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
    return {}


def read_feature(fields: dict[str, Any]) -> Feature:
    return Feature(
        fields["name"],
        fields["kind"],
        tuple(list_field(fields, "categories")) if "categories" in fields else (),
        tuple(float_field(fields, "missing_range").tolist()) if "missing_range" in fields else None,
        float(fields["fill"]) if "fill" in fields else None,
    )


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
