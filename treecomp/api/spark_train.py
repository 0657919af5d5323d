"""`treecomp.spark.train`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from treecomp.api.train import check_task, model_of
from treecomp.evaluation.summary import summarize
from treecomp.model import Model
from treecomp.support.errors import TreecompError, import_extra
from treecomp.support.options import check_names, checked, take, whole_number
from treecomp.tables.cells.batch_column import is_name
from treecomp.tables.column_options import ColumnOptions
from treecomp.training.fitting import Progress, check_threshold
from treecomp.training.settings import Settings

_CELLS_HELD = 10_000_000  # 80 MB of numbers, which Spark's default memory passes with ease
_FEWEST_ROWS = 500


def train(
    frame: Any,
    target: str | None = None,
    *,
    max_rows: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learns a tree from a Spark DataFrame of any size. It takes the keywords of `treecomp.train`.

    max_rows: the most rows that the driver or a task holds. The default is 10 million cells.

    The frame is read several times, so cache one that is dear to compute. treecomp must be
    installed on the executors.
    """
    import_extra("pyspark.sql", "spark")
    from treecomp.distributed.rounds import fit_in_rounds
    from treecomp.distributed.survey import survey

    check_names(options, Settings, ColumnOptions)
    settings = Settings(**checked(take(options, Settings), Settings))
    options = checked(options, ColumnOptions)
    if not hasattr(frame, "mapInArrow"):
        raise TreecompError("this takes a Spark DataFrame; for any other table, use treecomp.train")
    for role in ("target", "weights", "group", "order_by"):
        if (name := options.get(role, target)) is not None and not is_name(name):
            raise TreecompError(f"with a Spark frame, {role} must be the name of a column")
    if max_rows is None:
        max_rows = max(_CELLS_HELD // max(len(frame.columns) - 1, 1), _FEWEST_ROWS)
    max_rows = whole_number("max_rows", max_rows, _FEWEST_ROWS)

    found = survey(frame, target, options, max_rows, settings.seed)
    check_task(found.sample, options)
    if found.n_rows <= max_rows:
        return model_of(found.sample, settings, progress)
    check_threshold(found.sample, settings.threshold)
    if settings.algorithm == "boosted":
        raise TreecompError(
            f'algorithm "boosted" needs all {found.n_rows:,} rows on the driver; '
            "raise max_rows, or train on a sample"
        )
    with _refusals_of_tasks():
        sample, fitted = fit_in_rounds(found, settings, progress or (lambda share: None))
    return Model(fitted.forest, summarize(sample, fitted, found.n_rows))


@contextmanager
def _refusals_of_tasks() -> Iterator[None]:
    """Spark hands over an executor's error as the text of its traceback."""
    try:
        yield
    except Exception as error:
        if refusal := re.search(r"\.TreecompError: (?:row [\d,]+: )?(.+)", str(error)):
            raise TreecompError(refusal[1]) from None
        raise
