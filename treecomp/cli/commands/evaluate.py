"""The `evaluate` command."""

from typing import Any

import click

from treecomp.cli.commands.train import training_options
from treecomp.cli.console import echo_result, load_model, progress_bar
from treecomp.cli.flags import flags_of, json_option, tree_option
from treecomp.evaluation.evaluate_options import EvaluateOptions
from treecomp.support.errors import TreecompError
from treecomp.support.options import given
from treecomp.tables.read_options import ReadOptions


@click.command("evaluate")
@click.argument("paths", nargs=-1, required=True, metavar="[MODEL] DATA")
@flags_of(EvaluateOptions, without=("seed", "threads", *ReadOptions.__annotations__))
@tree_option
@json_option
@training_options
def evaluate_command(
    paths: tuple[str, ...], target: str | None, tree: int | None, as_json: bool, **options: Any
) -> None:
    """Measure a model on labelled rows, or a way of training by cross-validation.

    It gives the accuracy with an interval, each class's precision and recall, the confusion matrix
    (for regression, RMSE and R²), and each column's importance. With no MODEL, it takes the
    options of `train`.

    \b
      treecomp evaluate penguins.json new.csv
      treecomp evaluate data/penguins.csv --target species --max-leaves 4 --baselines
    """
    if len(paths) > 2:
        raise click.UsageError("give MODEL and DATA, or only DATA")
    options = given(options)
    if len(paths) == 2:
        for name in options:
            if name not in EvaluateOptions.__annotations__:
                flag = "--" + name.replace("_", "-")
                raise click.UsageError(f"{flag} is for training; leave out MODEL to cross-validate")
        echo_result(load_model(paths[0], tree).evaluate(paths[1], target, **options), as_json)
        return
    if tree is not None or _is_model(paths[0]):
        raise click.UsageError("give the rows to test on too: treecomp evaluate MODEL DATA")

    from treecomp.api.cross_validate import cross_validate

    with progress_bar("Cross-validating") as progress:
        evaluation = cross_validate(paths[0], target, progress=progress, **options)
    echo_result(evaluation, as_json)


def _is_model(path: str) -> bool:
    try:
        return path.lower().endswith(".json") and bool(load_model(path, None))
    except TreecompError:
        return False
