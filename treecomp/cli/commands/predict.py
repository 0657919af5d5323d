"""`treecomp predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from treecomp.cli.console import progress_bar
from treecomp.cli.flags import flags_of, reading_options
from treecomp.scoring.result_options import ScoreFileOptions
from treecomp.support.files import protect_inputs, replacing
from treecomp.support.options import take


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(allow_dash=True))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, allow_dash=True),
    metavar="FILE",
    help="A .csv, .tsv, .gz or .parquet file.  [default: CSV on standard output]",
)
@flags_of(ScoreFileOptions)
@reading_options
def predict_command(model: Path, data: str, output: Path | None, **flags: Any) -> None:
    """Score a table of any size, and write a column named prediction.

    DATA is CSV or other delimited text (gzip too), Parquet, JSON Lines, ARFF or xlsx; - is
    standard input. It needs only the columns that the model reads. Rows come out in the order that
    they went in, and an earlier output file is replaced only once all have been scored.

    \b
      treecomp predict penguins.json data/penguins.csv --keep species --proba -o scored.csv
    """
    from treecomp.model import load
    from treecomp.scoring.score_file import score_file

    output = None if str(output) == "-" else output
    protect_inputs([output], [model, data])
    predictor = load(model).predictor
    asked: Any = take(flags, ScoreFileOptions)
    reading: Any = flags
    shares_terminal = not output and sys.stdout.isatty()
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as out,
        progress_bar("Scoring") as progress,
    ):
        watch = None if shares_terminal else progress
        remarks = score_file(predictor, data, out, output, asked, reading, watch)
        out.flush()
    click.echo("\n".join(remarks), err=True)
