"""Reading and writing whole files, so that a failure is a clear message and loses nothing."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import BinaryIO

from treecomp.support.errors import TreecompError

StrPath = str | os.PathLike[str]


def read_text(path: StrPath) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TreecompError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise TreecompError(f"cannot read {path}: it is not UTF-8 text") from error


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of `path` only once it is complete."""
    try:
        descriptor = _open_descriptor(path)
        if descriptor or (os.path.exists(path) and not os.path.isfile(path)):  # a pipe or device
            with open(os.dup(descriptor) if descriptor else path, "wb") as file:
                yield file
            return
        final = Path(os.path.realpath(path))  # write through a link, as open() would
        draft = final.with_name(f".treecomp-{os.urandom(6).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                if final.exists():
                    _inherit(final, draft)
                yield file
                if not file.closed:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft, final)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TreecompError(f"cannot write {path}: {error.strerror or error}") from error


def _open_descriptor(path: StrPath) -> int | None:
    """The stream that a name like /dev/stdout stands for, and that the shell may append to."""
    name = Path(path)
    for descriptor in (
        [int(name.name)] if name.parent.name == "fd" and name.name.isdecimal() else [1, 2]
    ):
        with suppress(OSError):
            if name.is_symlink() and os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _inherit(final: Path, draft: Path) -> None:
    """Renaming needs no right to the file that it replaces, and would keep nothing of it."""
    old, new = final.stat(), draft.stat()
    if not os.access(final, os.W_OK) or not old.st_mode & 0o222:
        raise PermissionError("it is read-only")
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except OSError:
            if old.st_uid != new.st_uid:
                raise PermissionError(
                    "it is another user's; delete it or choose another name"
                ) from None
    shutil.copymode(final, draft)


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Writes files that belong together; none is replaced until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()


def protect_inputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuses to write over a file that the same command reads. "-" is standard input."""
    sources = [0 if path == "-" else path for path in inputs if path]
    for output, source in product(filter(None, outputs), filter(os.path.isfile, sources)):
        if os.path.isfile(output) and os.path.samefile(output, source):
            raise TreecompError(f"{output} is also an input; choose another name for the output")
