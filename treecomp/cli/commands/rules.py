"""`treecomp rules`."""

import sys
from pathlib import Path
from typing import Any

import click

from treecomp.cli.console import echo, json_text, load_model, require_suffix, write_output
from treecomp.cli.flags import at_most_one, flags_of, json_option, output_option, tree_option
from treecomp.inspection.inspect_options import RuleOptions
from treecomp.support.phrases import printable

_RULE_FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".json": "json"}


@click.command("rules")
@click.argument("model")
@click.option("--data", metavar="FILE", help="Count each rule's support and errors on these rows.")
@flags_of(RuleOptions)
@tree_option
@click.option(
    "--format",
    "style",
    type=click.Choice(list(_RULE_FORMATS.values())),
    help="[default: as the output's suffix says, or text]",
)
@output_option("Write to a .txt, .md, .csv or .json file.")
@json_option
def rules_command(
    model: str,
    data: str | None,
    tree: int | None,
    style: str | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """List the rules, numbered as in the generated code.

    Every record matches exactly one rule, or in a forest one rule of each tree. A missing or unseen
    value meets a condition only where the condition says so.

    \b
      treecomp rules lenses.json --class soft
      treecomp rules loans.json --by probability
      treecomp rules lenses.json --data new.csv -o rules.md
    """
    at_most_one(format=style, json=as_json)
    style = "json" if as_json else style
    if output and not style:
        require_suffix(output, list(_RULE_FORMATS))
        style = _RULE_FORMATS[output.suffix.lower()]
    rules = load_model(model, tree).rules(data, **options)
    if style == "json":
        text = json_text(rules.to_dict()) + "\n"
    elif style == "csv":
        # Without a byte-order mark, Excel reads "≤" in the local code page.
        text = "\ufeff" * bool(output) + rules.to_csv()
    else:
        text = rules.to_markdown() if style == "markdown" else f"{rules}\n"
    if output:
        write_output(output, text, [model, data])
    elif style == "csv" and sys.stdout.isatty():  # cells are raw, and a terminal obeys some
        echo("\n".join(map(printable, text.split("\r\n"))), end="")
    else:
        echo(text, end="")
