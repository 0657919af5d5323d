"""Looks in an xlsx sheet's XML for what its reader does not tell, or would not survive."""

import re
import zipfile
from dataclasses import dataclass, field
from typing import BinaryIO
from xml.etree import ElementTree

from treecomp.support.errors import TreecompError
from treecomp.support.text import quoted

# The reader sets aside 32 bytes for each cell of the rectangle around a sheet's values.
_ANY_AREA = 1 << 22
_MOST_EMPTY = 50  # cells of a larger rectangle for each one that is filled
_VALUED = re.compile(rb' r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)><(?!/)')
_FAR_RIGHT = re.compile(rb' r="[A-Z]{2}')
_ROW = re.compile(rb'row r="(\d{1,7})"')
_UNCOMPUTED = re.compile(
    rb' r="([A-Z]{1,3})(\d{1,7})"(?![^<>]* t="str")[^<>]*><(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</[\w:]+>)'
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></[\w:]+>)?</"
)
_FORMULA = re.compile(rb"f[ >]")


@dataclass
class SheetSurvey:
    n_rows: int = 0  # with the blank ones at the end that the file mentions
    may_have_merged: bool = False
    uncomputed: list[tuple[int, int]] = field(default_factory=list)  # formulas with no value


def survey_sheet(file: BinaryIO, sheet: str, name: str) -> SheetSurvey:
    if not zipfile.is_zipfile(file):  # xls, whose sheets are small
        return SheetSurvey(may_have_merged=True)
    with zipfile.ZipFile(file) as package:
        if not (part := _sheet_part(package, sheet)):
            return SheetSurvey()
        found, extent, rest = SheetSurvey(), _Extent(), b""
        with package.open(part) as xml:
            while text := rest + (more := xml.read(1 << 22)):
                end = text.rfind(b"row>") + 1 if more else 0
                text, rest = text[: end or None], text[end or len(text) :]
                if last := _ROW.match(text, max(text.rfind(b'row r="'), 0)):
                    found.n_rows = int(last[1])
                found.may_have_merged |= b"mergeCell " in text
                if _FORMULA.search(text):
                    found.uncomputed += [_position(*cell) for cell in _UNCOMPUTED.findall(text)]
                extent.add(text, is_near=found.n_rows * 26 <= _ANY_AREA)
    if (area := extent.height * extent.width) > max(_ANY_AREA, _MOST_EMPTY * extent.n_filled):
        raise TreecompError(
            f"{name}: the sheet {quoted(sheet)} reaches to "
            f"{cell_name(extent.height - 1, extent.width - 1)}, and few of its {area:,} cells are "
            "filled; clear the stray ones, or pick another with --sheet"
        )
    return found


@dataclass
class _Extent:
    height: int = 0
    width: int = 0
    n_filled: int = 0

    def add(self, text: bytes, is_near: bool) -> None:
        if is_near and not _FAR_RIGHT.search(text):  # spares most sheets a look at each cell
            self.height = max([self.height, *map(int, _ROW.findall(text[-4096:]))])
            self.n_filled += len(text) // 40
        elif cells := _VALUED.findall(text):
            letters = {column for column, _ in cells}
            self.width = max(self.width, *(_position(each, b"1")[1] + 1 for each in letters))
            self.height = max(self.height, int(cells[-1][1]))
            self.n_filled += len(cells)


def _sheet_part(package: zipfile.ZipFile, sheet: str) -> str | None:
    parts = set(package.namelist())
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= parts:  # ods or xlsb
        return None
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for key, value in entry.items() if entry.get("name") == sheet else ():
            if key.endswith("}id"):
                part = "xl/" + targets.get(value, "").removeprefix("/").removeprefix("xl/")
                return part if part in parts else None
    return None


def _position(letters: bytes, number: bytes) -> tuple[int, int]:
    column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(number) - 1, column - 1


def cell_name(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(65 + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"
