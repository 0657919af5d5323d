"""What commands share in talking to the user: results, written files and progress."""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from treecomp.support.errors import TreecompError
from treecomp.support.files import protect_inputs, write_files

if TYPE_CHECKING:
    from treecomp.model import Model

_PATIENCE = 0.7  # seconds before a progress bar appears


def load_model(path: str, tree: int | None) -> Model:
    from treecomp.model import load

    return load(path) if tree is None else load(path).tree(tree)


def echo(text: str, end: str = "\n") -> None:
    click.echo(text + end, nl=False, color=True)  # click would search it all for colour codes


def echo_json(content: Any) -> None:
    echo(json_text(content))


def echo_result(result: Any, as_json: bool) -> None:
    echo(json_text(result.to_dict()) if as_json else str(result))


def json_text(content: Any) -> str:
    text = json.dumps(content, ensure_ascii=False, allow_nan=False)
    # JSON may hold these control characters as they are, but a terminal would obey them.
    return re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def require_suffix(path: Path, known: list[str]) -> None:
    if path.suffix.lower() not in known:
        raise TreecompError(f"cannot tell what to write to {path}; end it with {', '.join(known)}")


def write_output(path: Path, content: str | bytes, inputs: list[str | None]) -> None:
    protect_inputs([path], inputs)
    write_and_say({path: content})


def write_and_say(contents: Mapping[Path, str | bytes]) -> None:
    write_files(contents)
    for path, content in contents.items():
        size = len(content.encode() if isinstance(content, str) else content)
        click.echo(f"Wrote {path} ({size:,} bytes).", err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Gives a function to call with the share that is done, or None if no one is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    began = time.monotonic()

    @cache
    def shown() -> Callable[[float], None]:
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        task = stack.enter_context(bar).add_task(label, total=1)
        return lambda share: bar.update(task, completed=share)

    def update(share: float) -> None:
        if time.monotonic() - began > _PATIENCE:
            shown()(share)

    with ExitStack() as stack:
        yield update
