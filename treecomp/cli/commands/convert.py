"""The `convert` command."""

from pathlib import Path
from typing import Any

import click

from treecomp.cli.commands.compile import emit_options
from treecomp.cli.console import write_and_say
from treecomp.support.options import split_names


@click.command("convert")
@click.argument("source", metavar="FILE")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the model (.json) or code (.py, .c, .h, .sql, .js); repeat for more.",
)
@click.option(
    "--names",
    metavar="A,B,...",
    callback=lambda _, __, text: text and split_names(text),
    help="Name all the columns.",
)
@click.option("--target", metavar="NAME", default="target", help="Name what the model predicts.")
@click.option(
    "--classes",
    metavar="A,B,...",
    callback=lambda _, __, text: text and split_names(text),
    help="Name the classes 0, 1, ... in order.",
)
@click.option(
    "--missing", type=float, metavar="X", help="The number that XGBoost took for missing."
)
@click.option(
    "--categorical",
    multiple=True,
    metavar="COL",
    help="A column that had a pandas category type, where a LightGBM file leaves that open; "
    "repeat for more.",
)
@emit_options
def convert_command(
    source: str, outputs: tuple[Path, ...], categorical: tuple[str, ...], **options: Any
) -> None:
    """Import an XGBoost or LightGBM model.

    FILE is XGBoost's JSON or LightGBM's text file; neither library is needed. A pickle is never
    loaded: for scikit-learn models and pipelines, call treecomp.convert(model) in Python.

    \b
      treecomp convert booster.json -o model.json
      treecomp convert lightgbm.txt --classes stays,leaves -o churn.c --proba
    """
    from treecomp.api.convert import convert
    from treecomp.api.outputs import check_destinations, render_outputs

    given = {name: value for name, value in options.items() if value is not None}
    naming = {
        name: given.pop(name) for name in ("names", "target", "classes", "missing") if name in given
    }
    check_destinations(outputs, [source], given)
    model = convert(source, categorical=categorical or None, **naming)
    click.echo(model.summary, err=True)
    write_and_say(render_outputs(model.forest, outputs, [source], **given))
