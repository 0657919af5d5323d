"""How each SQL engine wants names, text and numbers spelled."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from treecomp.codegen.literals import quoted
from treecomp.features import Category
from treecomp.support.errors import TreecompError

LINE_BREAK = "\0"  # stands for one within a name until the query is indented; no SQL holds a NUL
# Kept out of literals, where they cannot be seen, and a change of line ends bites.
_CONTROL = re.compile("([\x01-\x1f\xa0])")
_LEAP = 2.0**250  # scaling by it is exact


@dataclass(frozen=True)
class Dialect:
    title: str
    string: Callable[[str], str]
    double: Callable[[float], str]
    quote: str = '"'
    folds_case: bool = True  # whether "a" and "A" name one column
    longest_name: float = math.inf  # in bytes; the rest is dropped
    most_columns: float = math.inf
    longest_sum: int = 100  # of trees; a sum is as deep as it is long, and engines limit depth

    def name(self, name: str) -> str:
        if not name or "\0" in name or (self.quote == "`" and "${" in name):
            raise TreecompError(f"{self.title} cannot name a column {quoted(name)}; rename it")
        name = name.replace(self.quote, self.quote * 2).replace("\n", LINE_BREAK)
        return self.quote + name + self.quote

    def compared(self, name: str) -> str:
        """What the engine tells columns apart by."""
        if len(name.encode()) > self.longest_name:
            name = name.encode()[: int(self.longest_name)].decode(errors="ignore")
        return name.lower() if self.folds_case else name

    def table(self, table: str) -> str:
        """Dots part a schema from a table, unless they are within double quotes."""
        is_text = isinstance(table, str) and table.isprintable()
        parts = next(csv.reader([table], delimiter=".")) if is_text else []
        if not parts or not all(parts):
            raise TreecompError(f"{quoted(table)} is not the name of a table")
        return ".".join(map(self.name, parts))

    def literal(self, value: Category) -> str:
        if isinstance(value, str):
            if "\0" in value:
                raise TreecompError(f"SQL text cannot hold the NUL character in {quoted(value)}")
            return self.string(value)
        return self.double(value) if isinstance(value, float) else str(value).upper()


def _standard_string(character_function: str) -> Callable[[str], str]:
    def string(text: str) -> str:
        pieces = _CONTROL.split(text.replace("'", "''"))
        pieces[::2] = [f"'{piece}'" for piece in pieces[::2]]
        pieces[1::2] = [f"{character_function}({ord(piece)})" for piece in pieces[1::2]]
        pieces = [piece for piece in pieces if piece != "''"] or ["''"]
        return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"

    return string


def _escaped(text: str) -> str:
    text = text.replace("\\", "\\\\")
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def _postgres_string(text: str) -> str:
    # An E'' string means the same whatever standard_conforming_strings is set to.
    escaped = _escaped(text).replace("'", "''")
    return f"E'{escaped}'" if "\\" in escaped else f"'{escaped}'"


def _spark_string(text: str) -> str:
    # Spark puts a variable's value in place of ${name}, even within a string.
    return "'" + _escaped(text).replace("'", "\\'").replace("${", "\\u0024{") + "'"


def _exponent_double(number: float) -> str:
    """Without an exponent, DuckDB and Spark would read a decimal, and round it otherwise."""
    if math.isinf(number):
        return f"CAST('{number}' AS DOUBLE)"
    return repr(number) if "e" in repr(number) else f"{repr(number).removesuffix('.0')}e0"


def _postgres_double(number: float) -> str:
    return f"'{number}'::float8" if math.isinf(number) else f"{number!r}::float8"


def _sqlite_double(number: float) -> str:
    """SQLite's parser can miss by one float where the digits lie near halfway between two."""
    if math.isinf(number):
        return f"{'-' * (number < 0)}9e999"
    if number and not 1e-76 < abs(number) < 1e76:  # some versions miss by more here
        operator, rest = ("*", number / _LEAP) if abs(number) > 1 else ("/", number * _LEAP)
        return f"({_sqlite_double(rest)} {operator} {_LEAP:.18e})"
    gap = math.ulp(math.nextafter(number, 0))
    is_safe = not number or abs(Decimal(repr(number)) - Decimal(number)) < 0.47 * gap
    return repr(number) if is_safe else f"{number:.18e}"


DIALECTS = {
    "sqlite": Dialect("SQLite", _standard_string("CHAR"), _sqlite_double),
    # DuckDB's time to plan a sum grows with the square of its length.
    "duckdb": Dialect("DuckDB", _standard_string("CHR"), _exponent_double, longest_sum=20),
    "postgres": Dialect(
        "PostgreSQL",
        _postgres_string,
        _postgres_double,
        folds_case=False,
        longest_name=63,
        most_columns=1664,
    ),
    "spark": Dialect("Spark", _spark_string, _exponent_double, quote="`"),
}
