"""`treecomp train`."""

from pathlib import Path
from typing import Any

import click

from treecomp.api.outputs import check_destinations, described, render_outputs
from treecomp.cli.commands.compile import emit_options
from treecomp.cli.console import progress_bar, write_and_say
from treecomp.cli.flags import flags_of, output_option, stacked
from treecomp.support.options import given, take
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.read_options import ReadOptions
from treecomp.training.settings import Settings

label_option = click.option(
    "--target", metavar="COL", help="The column to predict.  [default: the last]"
)
training_options = stacked(label_option, flags_of(ColumnOptions, Settings, ReadOptions))


@click.command("train")
@click.argument("data")
@output_option(f"Write {described()}; repeat for more. With none, print the tree.", repeats=True)
@training_options
@emit_options
def train_command(data: str, target: str | None, outputs: tuple[Path, ...], **options: Any) -> None:
    """Learn a tree from a table.

    DATA is delimited text, Parquet, JSON Lines or xlsx, or - for standard input.

    \b
      treecomp train data/lenses.csv -o lenses.py
      treecomp train sales.xlsx --target bought --max-leaves 12 -o sales.json -o sales.c
    """
    check_destinations(outputs, [data], options)

    from treecomp.api.train import train

    training = take(options, ColumnOptions) | take(options, Settings) | take(options, ReadOptions)
    with progress_bar("Training") as progress:
        model = train(data, target, progress=progress, **training)
    click.echo(model.summary, err=True)
    if outputs:
        write_and_say(render_outputs(model.forest, outputs, [data], **given(options)))
    else:
        click.echo(model)
