"""`treecomp explain`."""

from typing import Any

import click

from treecomp.cli.console import echo_result, load_model
from treecomp.cli.flags import flags_of, json_option, tree_option
from treecomp.cli.typed_records import typed_record
from treecomp.inspection.inspect_options import ExplainOptions
from treecomp.support.options import By
from treecomp.tables.keywords import split_options
from treecomp.tables.read_options import ReadOptions


@click.command("explain")
@click.argument("model")
@click.argument("record", nargs=-1)
@click.option("--data", metavar="FILE", help="Take the record from a table.")
@click.option("--row", type=int, metavar="N", help="Its row there; the first record is 1.")
@flags_of(ExplainOptions, ReadOptions)
@tree_option
@json_option
def explain_command(
    model: str,
    record: tuple[str, ...],
    data: str | None,
    row: int | None,
    by: By | None,
    tree: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Say why a record gets its answer, and what would change it.

    A tree gives its path, and a forest what each column adds to the score. RECORD is COLUMN=VALUE
    for each column that the model reads, or one JSON object. Nothing after the = is a missing
    value.

    \b
      treecomp explain fish.json "no surfacing=1" flippers=0
      treecomp explain fish.json '{"no surfacing": 1, "flippers": null}'
      treecomp explain fish.json --data data/fish.csv --row 3
    """
    if data is not None and record:
        raise click.UsageError("give a RECORD or --data, not both")
    if data is None and row is not None:
        raise click.UsageError("--row needs --data")
    reading = split_options(options, ReadOptions, data)[1]
    loaded = load_model(model, tree)
    if data is None:
        values = typed_record(loaded.forest, record)
    else:
        from treecomp.inspection.rows import record_at

        values = record_at(loaded.forest, data, row, reading)
    echo_result(loaded.explain(values, by=by), as_json)
