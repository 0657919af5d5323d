"""Reads a file or standard input as blocks of whole lines, in UTF-8."""

import codecs
import gzip
import io
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from treecomp.support.errors import TreecompError
from treecomp.tables.table import MAX_ROW_BYTES

BLOCK_BYTES = 2 << 20
_LONG_LINE = 200  # bytes
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Block:
    text: bytearray
    first_line: int
    n_lines: int
    progress: float | None


@contextmanager
def reading(name: str, *faults: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = OSError, EOFError, zlib.error, *faults
    try:
        yield
    except caught as error:
        reason = getattr(error, "strerror", None) or error
        raise TreecompError(f"cannot read {name}: {reason}") from error


class Stream:
    """The bytes of an open file, unpacked if they are gzip."""

    def __init__(self, file: Any, name: str, is_path: bool = False) -> None:
        self.name = name
        self._stored = file if hasattr(file, "peek") else io.BufferedReader(file)
        self._size = 0
        with suppress(OSError, AttributeError):  # a pipe, or a file in memory, has no size to ask
            status = os.fstat(file.fileno())
            self._size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self.path = os.fsencode(name) if is_path and self._size else None  # if it can be read again
        with reading(name):
            is_packed = self._stored.peek(2).startswith(_GZIP_MAGIC)
            self._file: Any = gzip.GzipFile(fileobj=self._stored) if is_packed else self._stored
            self.start: bytes = self._file.peek(64)[:64]

    def seekable_file(self) -> BinaryIO:
        """For formats that are read from their end."""
        if self._size and self._file is self._stored:
            return self._file
        with reading(self.name):
            return io.BytesIO(self._file.read())

    def arrow_file(self) -> pa.NativeFile:
        """The same, for several threads to read at once."""
        if self.path and self._file is self._stored:
            return pa.OSFile(self.path)
        with reading(self.name):
            return pa.BufferReader(self._file.read())

    def utf8(self, encoding: str | None) -> Iterator[Any]:
        try:
            "".encode(encoding or "utf-8")  # refuses codecs that are not of text, too
            decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
        except LookupError:
            raise TreecompError(f'no encoding "{encoding}"; try cp1252, gbk or utf-16') from None
        is_first, size = True, BLOCK_BYTES
        while True:
            with reading(self.name):
                raw = bytearray(self._next_size(size))
                del raw[self._file.readinto(raw) :]
                raw += self._file.readline(BLOCK_BYTES >> 4)  # whole lines need no further copy
            try:
                is_ascii = np.frombuffer(raw, np.uint8).max(initial=0) < 128  # quicker than isascii
                is_plain = not encoding and is_ascii and not decoder.getstate()[0]
                piece = raw if is_plain else decoder.decode(raw, final=not raw).encode()
            except UnicodeError:
                raise self.undecodable(encoding) from None
            if not raw:
                return
            yield piece[3:] if is_first and piece.startswith(codecs.BOM_UTF8) else piece
            if is_first and piece.count(b"\n", 0, 100 * _LONG_LINE) < 100:
                size *= 2  # with few rows in a block, threads mostly wait for each other
            is_first = False

    def _next_size(self, most: int) -> int:
        """Clearing a whole block would take longer than reading a small file does."""
        if not self._size or self._file is not self._stored:
            return most
        return min(max(self._size - int(self._stored.tell()), 4096), most)

    def undecodable(self, encoding: str | None) -> TreecompError:
        return TreecompError(
            f"{self.name} is not {encoding or 'UTF-8'} text; "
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
        while True:
            following = next(pieces, None)
            if following is not None and len(text) < least:
                text += following
                continue
            end = rows_end(text)
            if following is None:
                end = len(text)
            elif not end and len(text) > MAX_ROW_BYTES:
                raise self.too_long(first_line)
            rest = text[end:]
            del text[end:]
            if text or following is None:
                progress = self._stored.tell() / self._size if self._size else None
                block = Block(text, first_line, count_lines(text), progress)
                first_line += block.n_lines
                yield block
            if following is None:
                return
            text = following if not rest and isinstance(following, bytearray) else rest + following


def last_line_end(text: bytearray) -> int:
    return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1


def count_lines(text: bytes | bytearray) -> int:
    codes = np.frombuffer(text, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in text:
        is_return = codes == ord("\r")
        is_end[1:] &= ~is_return[:-1]
        is_end |= is_return
    return int(np.count_nonzero(is_end))
