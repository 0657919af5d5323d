"""Finds which of a table's columns the user has named for what."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from treecomp.support.errors import TreecompError
from treecomp.tables.cells.batch_column import is_name
from treecomp.tables.infer.kinds import Declared
from treecomp.tables.table import Table


@dataclass(frozen=True)
class Roles:
    """Columns by their positions in the table."""

    special: dict[str, int]  # the target, weights, group and order_by, where they are columns
    features: list[int]
    kinds: dict[int, Declared]
    named: set[int]  # one by one, in categorical or numeric
    ignored: set[int]


def find_roles(table: Table, target: Any, options: Mapping[str, Any]) -> Roles:
    given = {role: options[role] for role in ("weights", "group", "order_by") if role in options}
    special = {role: table.position(name) for role, name in given.items() if is_name(name)}
    width = len(table.names)
    if is_name(target):
        special["target"] = table.position(target)
    elif target is None:
        others = (at for at in reversed(range(width)) if at not in special.values())
        special["target"] = table.position(table.names[next(others, -1)])
    elif not isinstance(names := options.get("names", table.names), str) and len(names) != width:
        raise TreecompError(f"names has {len(names)} entries, but the table has {width} columns")
    kinds, named, ignored = _declarations(table, options)
    target_at = special.get("target", -1)
    if target_at in ignored or list(special.values()).count(target_at) > 1:
        raise TreecompError(
            f'"{table.names[target_at]}" is the target, so it cannot also be in ignore, weights, '
            "group or order_by"
        )
    ignored |= {special[role] for role in special.keys() & {"group", "order_by"}} - named
    apart = target_at, special.get("weights")
    features = [position for position in range(width) if position not in apart]
    if len(set(table.names)) < width:
        for position in features:
            table.position(table.names[position])  # refuses a repeated one
    return Roles(special, features, kinds, named, ignored)


def _declarations(
    table: Table, options: Mapping[str, Any]
) -> tuple[dict[int, Declared], set[int], set[int]]:
    def positions(option: str) -> set[int]:
        if (names := options.get(option)) is None:
            return set()
        return {table.position(name) for name in ([names] if is_name(names) else names)}

    categorical = options.get("categorical")
    is_all = isinstance(categorical, str | list | tuple) and (
        categorical == "all" or (list(categorical) == ["all"] and table.find("all") is None)
    )
    as_categories = set() if is_all else positions("categorical")
    as_numbers, ignored = positions("numeric"), positions("ignore")
    named = as_categories | as_numbers
    for position in (as_categories & as_numbers) | (named & ignored):
        raise TreecompError(
            f'"{table.names[position]}" is in more than one of categorical, numeric and ignore'
        )
    kinds: dict[int, Declared] = dict.fromkeys(
        range(len(table.names)) if is_all else as_categories, "categorical"
    )
    return kinds | dict.fromkeys(as_numbers, "numeric"), named, ignored
