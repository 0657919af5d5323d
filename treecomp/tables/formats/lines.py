"""Reads a file or standard input as blocks of whole lines, in UTF-8."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.support.errors import TreecompError
from treecomp.tables.formats.row_ends import count_line_ends
from treecomp.tables.table import MAX_ROW_BYTES

BLOCK_BYTES = 2 << 20
_LONG_LINE = 200  # bytes
_FEW_BYTES = 1 << 17  # which are not worth loading a kernel for
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Block:
    text: bytearray
    first_line: int
    n_lines: int
    progress: float | None
    is_last: bool


@contextmanager
def reading(name: str, *faults: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = OSError, EOFError, zlib.error, *faults
    try:
        yield
    except caught as error:
        reason = getattr(error, "strerror", None) or error
        raise TreecompError(f"cannot read {name}: {reason}") from error


class Stream:
    """The bytes of a path, an open file or standard input, unpacked if they are gzip."""

    def __init__(self, data: Any, encoding: str | None, stack: ExitStack) -> None:
        is_open = isinstance(data, io.IOBase)
        self.name = (
            "the file" if is_open else "standard input" if data == "-" else os.fsdecode(data)
        )
        self.encoding, self.path = encoding, None  # the path, if it can be read again
        with reading(self.name, ValueError):  # of a file that is closed, or does not decode
            if isinstance(data, io.TextIOBase):
                data, self.encoding = io.BytesIO(data.read().encode()), None
            elif not is_open and data != "-":
                self.path = os.fsencode(data) if os.path.isfile(data) else None
                data = stack.enter_context(open(data, "rb"))  # noqa: SIM115
            elif not is_open:
                data = sys.stdin.buffer
            stored = data if hasattr(data, "peek") else io.BufferedReader(io.BytesIO(data.read()))
            self._stored, self._size = stored, _size_of(stored)
            self._is_packed = stored.peek(2).startswith(_GZIP_MAGIC)
            self._file: Any = gzip.GzipFile(fileobj=stored) if self._is_packed else stored
            self.start: bytes = self._file.peek(64)[:64]

    def whole_file(self) -> pa.NativeFile:
        """For formats that are read from their end, and by several threads at once."""
        with reading(self.name):
            is_on_disk = self.path and not self._is_packed
            return pa.OSFile(self.path) if is_on_disk else pa.BufferReader(self._file.read())

    def utf8(self) -> Iterator[Any]:
        """The text, in pieces that most often end with a line."""
        encoding = self.encoding
        try:
            "".encode(encoding or "utf-8")  # refuses codecs that are not of text, too
            decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
        except LookupError:
            raise TreecompError(f'no encoding "{encoding}"; try cp1252, gbk or utf-16') from None
        is_first, size = True, BLOCK_BYTES
        while True:
            raw = self._read(size)
            try:
                is_ascii = np.frombuffer(raw, np.uint8).max(initial=0) < 128  # quicker than isascii
                is_plain = not encoding and is_ascii and not decoder.getstate()[0]
                piece = raw if is_plain else decoder.decode(raw, final=not raw).encode()
            except UnicodeError:
                raise self.undecodable() from None
            if not raw:
                return
            yield piece[3:] if is_first and piece.startswith(codecs.BOM_UTF8) else piece
            if is_first and piece.count(b"\n", 0, 100 * _LONG_LINE) < 100:
                size *= 2  # with few rows in a block, threads mostly wait for each other
            is_first = False

    def _read(self, size: int) -> bytearray:
        """So many bytes and the rest of their line, in a buffer that need not grow or be copied."""
        if self._size and not self._is_packed:  # clearing a block takes longer than a small file
            size = min(size, self._size)
        raw = bytearray(size + size // 16)
        with reading(self.name):
            count = self._file.readinto(memoryview(raw)[:size])
            raw[count:] = self._file.readline(size // 16)
        return raw

    def undecodable(self) -> TreecompError:
        return TreecompError(
            f"{self.name} is not {self.encoding or 'UTF-8'} text; "
            "name its encoding with --encoding, such as cp1252, gbk or utf-16"
        )

    def too_long(self, line: int) -> TreecompError:
        fault = f"the row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
        return TreecompError(f"{self.name}, line {line:,}: {fault}; is a quote left open?")

    def blocks(
        self,
        pieces: Iterator[bytes],
        rows_end: Callable[[bytearray], int],
        first_line: int = 1,
        least: int = 0,
    ) -> Iterator[Block]:
        """At least one block. `rows_end` says how much of some text is whole rows.

        Each but the last is cut from `least` bytes or more.
        """
        text = bytearray(next(pieces, b""))
        for following in chain(pieces, [None]):
            if following is not None and len(text) < least:
                text += following
                continue
            end, is_last = rows_end(text), following is None
            if not (end or is_last) and len(text) > MAX_ROW_BYTES:
                raise self.too_long(first_line)
            rest = bytearray() if is_last else text[end:]
            del text[len(text) - len(rest) :]
            if text or is_last:
                progress = self._stored.tell() / self._size if self._size else None
                yield (block := Block(text, first_line, count_lines(text), progress, is_last))
                first_line += block.n_lines
            if following is not None:
                text = (
                    following if not rest and isinstance(following, bytearray) else rest + following
                )


def _size_of(file: Any) -> int:
    """0 for a pipe, a file in memory, or one that its owner unpacks."""
    is_on_disk = isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable()
    return os.fstat(file.fileno()).st_size if is_on_disk else 0


def last_line_end(text: bytearray) -> int:
    return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1


def count_lines(text: bytes | bytearray) -> int:
    if len(text) < _FEW_BYTES:
        return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
    codes = np.frombuffer(text, np.uint8)
    codes.setflags(write=False)  # numba would compile again for a writable array
    return count_line_ends(codes)
