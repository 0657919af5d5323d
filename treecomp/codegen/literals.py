"""Spells numbers and users' text, so that they read back exactly and text stays text."""

import json
import re
from collections.abc import Iterable, Sized
from itertools import accumulate

from treecomp.features import Category

# What would close or open a C comment, form a trigraph, end a <script>, or name a Spark variable.
_HAZARD = re.compile(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?|<(?=[/!])|\$(?=\{)")
_PLAIN = re.compile(r"\w([\w .-]*\w)?")
_WIDTH = 96


def defused(text: str) -> str:
    """JSON text with the same meaning, which is safe in a comment of any language."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)
    return _HAZARD.sub(lambda hazard: f"\\u{ord(hazard[0]):04x}", text)


def quoted(value: Category) -> str:
    """A value for a comment. For text, this is also its JavaScript literal."""
    return defused(json.dumps(value, ensure_ascii=False)) if isinstance(value, str) else repr(value)


def mentioned(name: str) -> str:
    """A name in a comment's sentence, with quotes only where it needs them."""
    return name if _PLAIN.fullmatch(name) else quoted(name)


def rows_of(entries: Iterable[object], separator: str = ", ", margin: int = 8) -> list[str]:
    """Joins entries into lines that fit the page. The caller ends each line."""
    rows: list[list[str]] = []
    room = 0
    for entry in map(str, entries):
        if len(entry) > room:
            rows.append([])
            room = _WIDTH - margin
        rows[-1].append(entry)
        room -= len(entry) + len(separator)
    return [separator.join(row) for row in rows]


def starts(lists: Iterable[Sized]) -> list[int]:
    """Where each list starts once they are joined, and where the last ends."""
    return [0, *accumulate(map(len, lists))]


def c_string(text: str) -> str:
    """Octal escapes end by themselves, where a hexadecimal one would swallow a next letter."""
    escaped = re.sub(rb'[^ -~]|["\\]|(?<=\?)\?', _c_escape, text.encode())
    return f'"{escaped.decode()}"'


def _c_escape(found: re.Match[bytes]) -> bytes:
    return b"\\" + found[0] if found[0] in b'"\\?' else b"\\%03o" % found[0][0]
