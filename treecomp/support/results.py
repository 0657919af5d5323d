"""What the results of inspections and evaluations share: they print as text, and turn into JSON."""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Result:
    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return _fields(self)


def jsonable(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)  # "inf", as in the model file
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {str(key): jsonable(each) for key, each in value.items()}
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return _fields(value) if is_dataclass(value) else list(map(jsonable, value))


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: jsonable(getattr(value, each.name)) for each in fields(value) if each.repr}
