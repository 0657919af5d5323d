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
    items, pool = chain(early, items), ThreadPoolExecutor(threads - 1)
    jobs: deque[tuple[Future[Result], Item]] = deque()
    del early
    try:
        while True:
            try:
                for item in islice(items, 2 * threads + 1 - len(jobs)):
                    jobs.append((pool.submit(work, item), item))
            except TreecompError:
                for earlier, _ in jobs:
                    earlier.result()
                raise
            if not jobs:
                return
            if jobs[0][0].done() or not _lend_a_hand(work, jobs):
                yield jobs.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def _lend_a_hand(work: Callable[[Item], Result], jobs: deque[tuple[Future[Result], Item]]) -> bool:
    """The thread that reads and writes is one of those asked for, and works rather than waits."""
    for place, (future, item) in enumerate(jobs):
        if future.cancel():
            own: Future[Result] = Future()
            try:
                own.set_result(work(item))
            except TreecompError as error:
                own.set_exception(error)
            jobs[place] = own, item
            return True
    return False
