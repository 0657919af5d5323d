"""Makes identifiers from people's names for columns, categories and classes."""

import re
import unicodedata
from collections.abc import Iterable

_LONGEST = 40  # C promises to tell only 63 characters apart, and PostgreSQL keeps as many
_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "≤": "le", "≥": "ge", "+": "plus",
          "-": "minus", "%": "percent"}  # fmt: skip
# Signs that carry meaning, as in "<=50K", "-1" and "A-". Elsewhere a hyphen only joins words.
_SIGN = re.compile(r"[<>]=?|[≤≥+%]|^-|-$")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def words(text: str, any_script: bool = False) -> str:
    """The words of a name, in snake case. Empty if it has none that an identifier can hold."""
    text = _SIGN.sub(lambda sign: f"_{_SIGNS[sign[0]]}_", _HUMP.sub("_", text))
    if not text.isascii():
        if any_script:
            text = "".join(map(_letter, unicodedata.normalize("NFKC", text.lower())))
        else:
            text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[\W_]+", "_", text.lower())[:_LONGEST].strip("_")


def _letter(character: str) -> str:
    # Letters as old as Unicode 3.2 are known to every Python and every JavaScript engine.
    is_old = unicodedata.ucd_3_2_0.category(character) in ("Ll", "Lo", "Nd")
    return character if is_old and f"x{character}".isidentifier() else "_"


def identifier(text: str, fallback: str, any_script: bool = False) -> str:
    found = words(text, any_script) or fallback
    return found if found.isidentifier() else f"x{found}"


def camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda start: start[1].upper(), name)


def pascal_case(name: str) -> str:
    return name[:1].upper() + camel_case(name[1:])


class Namespace:
    """Hands out each name once, and never a reserved one."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._reserved = frozenset(reserved)
        self._claims: dict[str, int] = {}  # how often each name has been asked for

    def claim(self, wish: str) -> str:
        if wish in self._reserved:
            wish += "_"
        name = wish
        while name in self._claims:
            self._claims[wish] += 1
            name = f"{wish.rstrip('_')}_{self._claims[wish]}"
        self._claims[name] = 1
        return name
