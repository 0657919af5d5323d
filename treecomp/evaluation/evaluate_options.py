"""The options of `evaluate`. It imports little, since the command's help loads it."""

from typing import Annotated, Any

from treecomp.support.options import Option
from treecomp.tables.read_options import ReadOptions
from treecomp.training.settings import Seed, Threads


class EvaluateOptions(ReadOptions, total=False):
    baselines: Annotated[
        bool,
        Option("Set the model beside boosted trees, nearest neighbours and a constant.", kind=bool),
    ]
    folds: Annotated[int | None, Option("For cross-validation.  [default: 5]", "N", int, least=2)]
    group: Any  # these two are for the baselines, as in training
    order_by: Any
    seed: Seed
    threads: Threads
