"""`treecomp verify`."""

from pathlib import Path
from typing import Any

import click

from treecomp.cli.flags import reading_options
from treecomp.support.options import given


@click.command("verify")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--data", metavar="DATA", help="A table whose rows to try as well.")
@click.option(
    "--toolchain",
    metavar="COMMAND",
    help='The compiler or interpreter, such as "clang -O2" or python3.8. '
    "With avr-gcc, the file runs on a simulated ATmega328P.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Keep about N of the derived records, for a forest too large to wait for.",
)
@reading_options
def verify_command(model: Path, file: Path, **flags: Any) -> None:
    """Run a generated file, and compare its answers with the model's.

    The records reach every leaf, sit on and beside every cut, and bring a missing and an unseen
    value to every split. The file's header says how it was generated, so no flags need repeating.
    This executes the file: verify only those that you trust.

    Exit status: 0 if it agrees, 1 if it does not, 2 if it could not be checked.

    \b
      treecomp verify penguins.json penguins.c --data data/penguins.csv
    """
    from treecomp.api.verify import verify

    result = verify(model, file, **given(flags))
    click.echo(str(result))
    if not result.ok:
        raise SystemExit(1)
