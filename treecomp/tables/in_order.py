"""Works through a stream of batches on several cores, holding only a few at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from treecomp.support.errors import TreecompError
from treecomp.support.threads import Item, Result

_MOST_THREADS = 8  # one thread reads for all of them, and each holds a batch in memory


def stream_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`work` on each item, in order. Of several faults, the one in the earliest item is raised."""
    items = iter(items)
    early = list(islice(items, 2 if threads > 1 else 0))
    if len(early) < 2:
        yield from map(work, chain(early, items))
        return
    threads = min(threads, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        running: deque[Future[Result]] = deque(pool.submit(work, early.pop(0)) for _ in range(2))
        while running:
            try:
                for item in islice(items, 2 * threads - len(running)):
                    running.append(pool.submit(work, item))
            except TreecompError:
                for earlier in running:
                    earlier.result()
                raise
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
