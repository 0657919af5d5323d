"""The `convert` command."""

from pathlib import Path
from typing import Any

import click

from treecomp.cli.commands.compile import emit_options
from treecomp.cli.console import write_and_say
from treecomp.cli.flags import flags_of, output_option
from treecomp.importers.convert_options import ConvertOptions
from treecomp.support.options import declared, given


@click.command("convert")
@click.argument("source", metavar="FILE")
@output_option("Write the model (.json) or code; repeat for more.", repeats=True, required=True)
@flags_of(ConvertOptions)
@emit_options
def convert_command(source: str, outputs: tuple[Path, ...], **options: Any) -> None:
    """Import an XGBoost or LightGBM model.

    FILE is XGBoost's JSON or LightGBM's text file, for which neither library is needed, or
    XGBoost's UBJSON. A pickle is never loaded: for scikit-learn models and pipelines, call
    treecomp.convert(model) in Python.

    \b
      treecomp convert booster.json -o model.json
      treecomp convert booster.ubj --data training.csv -o model.py
      treecomp convert lightgbm.txt --classes stays,leaves -o churn.c --proba
    """
    from treecomp.api.convert import convert
    from treecomp.api.outputs import check_destinations, render_outputs

    converting = {name: options.pop(name) for name in declared(ConvertOptions)}
    emitting = given(options)
    inputs = [source, *filter(None, [converting["data"]])]
    check_destinations(outputs, inputs, emitting)
    model = convert(source, **converting)
    click.echo(model.summary, err=True)
    write_and_say(render_outputs(model.forest, outputs, inputs, **emitting))
