"""`treecomp train`."""

from pathlib import Path
from typing import Any

import click

from treecomp.cli.commands.compile import emit_options
from treecomp.cli.console import progress_bar, write_and_say
from treecomp.cli.flags import Decorator, reading_options, stacked


def _columns(flag: str, text: str) -> Decorator:
    def listed(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
        return "all" if flag == "--categorical" and given == ("all",) else given or None

    return click.option(flag, multiple=True, metavar="COL", callback=listed, help=text)


def _class_weights(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    if given in ((), ("balanced",)):
        return given[0] if given else None
    try:
        return {label: float(weight) for label, weight in (each.rsplit("=", 1) for each in given)}
    except ValueError:
        raise click.BadParameter('give "balanced", or CLASS=WEIGHT once for each class') from None


table_options = stacked(
    click.option("--target", metavar="COL", help="The column to predict.  [default: the last]"),
    _columns("--categorical", 'Read a column as categories; repeat for more, or give "all".'),
    _columns("--numeric", "Read a column as numbers; repeat for more."),
    _columns("--ignore", "Leave a column out; repeat for more."),
    click.option("--weights", metavar="COL", help="The column that holds each row's weight."),
    reading_options,
    click.option("--threads", type=int, metavar="N", help="Cores to use.  [default: all]"),
)

training_options = stacked(
    table_options,
    click.option(
        "--algorithm",
        type=click.Choice(["auto", "id3", "c4.5"], case_sensitive=False),
        help="auto picks its settings and size by cross-validation; id3 grows the full textbook "
        "tree; c4.5 prunes by estimated errors.  [default: auto]",
    ),
    click.option(
        "--task",
        type=click.Choice(["classify", "regress"]),
        help="Predict a class or a number.  [default: classify]",
    ),
    click.option(
        "--class-weights",
        multiple=True,
        metavar="balanced|CLASS=W",
        callback=_class_weights,
        help="Weigh all classes alike, or weigh one class; repeat for more.",
    ),
    click.option("--max-depth", type=int, metavar="N", help="At most N tests on a path."),
    click.option("--min-leaf", type=int, metavar="N", help="At least N rows in a branch."),
    click.option("--max-leaves", type=int, metavar="N", help="The best tree of at most N leaves."),
    click.option(
        "--confidence",
        type=float,
        metavar="P",
        help="For c4.5: the lower, the more it prunes.  [default: 0.25]",
    ),
    click.option("--seed", type=int, metavar="N", help="Draws the validation folds.  [default: 0]"),
)


@click.command("train")
@click.argument("data")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the model (.json), code (.py, .c, .h, .sql, .js), a picture (.dot, .svg, .png) or "
    "a report (.html); repeat for more. With none, the tree is printed.",
)
@training_options
@emit_options
def train_command(data: str, target: str | None, outputs: tuple[Path, ...], **options: Any) -> None:
    """Learn a tree from a table.

    DATA is delimited text, Parquet, JSON Lines or xlsx, or - for standard input.

    \b
      treecomp train data/lenses.csv -o lenses.py
      treecomp train sales.xlsx --target bought --max-leaves 12 -o sales.json -o sales.c
    """
    from treecomp.api.outputs import check_destinations, render_outputs

    check_destinations(outputs, [data], options)

    from treecomp.api.train import TrainOptions, train

    given = {name: value for name, value in options.items() if value is not None}
    training = {name: given.pop(name) for name in TrainOptions.__annotations__ if name in given}
    with progress_bar("Training") as progress:
        model = train(data, target, progress=progress, **training)
    click.echo(model.summary, err=True)
    if outputs:
        write_and_say(render_outputs(model.forest, outputs, [data], **given))
    else:
        click.echo(model)
