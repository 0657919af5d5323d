"""Reading and writing whole files, so that a failure is a clear message and loses nothing."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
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
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device is not replaced
            with open(path, "wb") as file:
                yield file
            return
        final = Path(os.path.realpath(path))  # write through a link, as open() would
        draft = final.with_name(f".treecomp-{os.urandom(6).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                if final.exists():
                    shutil.copymode(final, draft)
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


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Writes files that belong together; none is replaced until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()


def protect_inputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuses to write over a file that the same command reads."""
    sources = [path for path in inputs if path and os.path.isfile(path)]
    for output in outputs:
        if output and os.path.isfile(output) and any(os.path.samefile(output, s) for s in sources):
            raise TreecompError(f"{output} is also an input; choose another name for the output")
