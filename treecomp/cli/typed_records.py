"""Reads a record from the command line."""

import json
from typing import Any

from treecomp.support.errors import TreecompError, no_such
from treecomp.support.text import quoted
from treecomp.tree import Forest


def typed_record(forest: Forest, arguments: tuple[str, ...]) -> dict[str, Any]:
    """From one JSON object, or from COLUMN=VALUE for each column that the model reads."""
    is_json = len(arguments) == 1 and arguments[0].lstrip().startswith("{")
    record = _json_record(arguments[0]) if is_json else typed_values(forest, arguments)
    present = {*record, *(name.replace(" ", "_") for name in record if forest.lost_spaces)}
    needed = (forest.features[index].name for index in forest.used)
    if absent := [quoted(name) for name in needed if name not in present]:
        raise TreecompError(f"the record also needs {', '.join(absent)}; an empty value is missing")
    return record


def typed_values(forest: Forest, arguments: tuple[str, ...]) -> dict[str, Any]:
    names = [feature.name for feature in forest.features]
    known, values = {*names, forest.target}, {}
    for argument in arguments:
        starts = [argument[:place] for place, letter in enumerate(argument) if letter == "="]
        if not starts:
            raise TreecompError(f"{quoted(argument)} is not COLUMN=VALUE; for a table, use --data")
        if forest.lost_spaces:
            starts = [start if start in known else start.replace(" ", "_") for start in starts]
        # A name may hold "=" too, so the longest that fits is meant.
        name = next((start for start in reversed(starts) if start in known), None)
        if name is None:
            raise no_such("column", starts[0], names)
        if name in values:
            raise TreecompError(f"column {quoted(name)} is given twice")
        values[name] = argument[len(name) + 1 :]
    return values


def _json_record(text: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TreecompError(f"the record is not valid JSON: {error}") from None
    for name, value in record.items():
        if isinstance(value, list | dict):
            raise TreecompError(
                f"column {quoted(name)} must hold one value, not {json.dumps(value)}"
            )
    return record
