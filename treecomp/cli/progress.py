"""A progress bar that appears only on a terminal, and only once a job proves long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

_PATIENCE = 0.7  # seconds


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
