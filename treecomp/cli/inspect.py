"""The commands that read a model: `show`, `rules`, `explain`, `diff` and `plot`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from treecomp.cli.inspecting import (
    at_most_one,
    echo,
    echo_json,
    echo_result,
    given,
    json_option,
    json_text,
    load_model,
    output_option,
    require_suffix,
    tree_option,
    write_output,
)
from treecomp.cli.reading import reading_options
from treecomp.cli.records import typed_record, typed_values
from treecomp.errors import TreecompError

if TYPE_CHECKING:
    from treecomp.model import Model

_RULE_FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".json": "json"}

_target_option = click.option(
    "--target", metavar="COL", help="The data's column of true answers.  [default: the model's]"
)


@click.command("show")
@click.argument("model")
@click.option("--depth", type=int, metavar="N", help="Show N levels of splits, and fold the rest.")
@tree_option
@click.option(
    "--code",
    metavar="LANGUAGE",
    help="Print the generated python, c, sql or javascript instead.",
)
@click.option("--importances", is_flag=True, help="Print each column's importance instead.")
@output_option("Write a picture (.dot, .svg, .png) or a report (.html) instead.")
@json_option
def show_command(
    model: str,
    depth: int | None,
    tree: int | None,
    code: str | None,
    importances: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Print a tree with its counts, or draw it.

    \b
      treecomp show lenses.json --depth 2
      treecomp show lenses.json --code python
      treecomp show lenses.json -o report.html
    """
    at_most_one(code=code, importances=importances, output=output)
    at_most_one(code=code, importances=importances, depth=depth)
    at_most_one(output=output, json=as_json)
    loaded = load_model(model, tree)
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if output:
        write_output(output, _drawn(loaded, output, depth), [model])
    elif code is not None:
        source = loaded.emit(code)
        if as_json:
            echo_json({"language": code, "code": source})
        else:
            click.echo(_highlighted(source, code) if color else source, nl=False)
    elif importances:
        from treecomp.inspection.importances import importance_lines

        shares = loaded.importances()
        echo_json(shares) if as_json else click.echo("\n".join(importance_lines(shares)))
    elif as_json:
        from treecomp.inspection.outline import outline_fields

        echo_json(outline_fields(loaded.forest, depth=depth))
    else:
        echo(loaded.show(depth=depth, color=color))


@click.command("rules")
@click.argument("model")
@click.option("--label", "--class", metavar="CLASS", help="Only the rules that give this class.")
@click.option("--top", type=int, metavar="N", help="Only the N rules with the most rows.")
@click.option("--data", metavar="FILE", help="Count each rule's support and errors on these rows.")
@_target_option
@reading_options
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

    Every record matches exactly one rule. A missing or unseen value meets a condition only where
    the condition says so.

    \b
      treecomp rules lenses.json --class soft
      treecomp rules lenses.json --data new.csv -o rules.md
    """
    at_most_one(format=style, json=as_json)
    style = "json" if as_json else style
    if output and not style:
        require_suffix(output, list(_RULE_FORMATS))
        style = _RULE_FORMATS[output.suffix.lower()]
    rules = load_model(model, tree).rules(data, **given(options))
    if style == "json":
        text = json_text(rules.to_dict()) + "\n"
    elif style == "csv":
        # Without a byte-order mark, Excel reads "≤" in the local code page.
        text = "\ufeff" * bool(output) + rules.to_csv()
    else:
        text = rules.to_markdown() if style == "markdown" else f"{rules}\n"
    if output:
        write_output(output, text, [model, data])
    else:
        echo(text, end="")


@click.command("explain")
@click.argument("model")
@click.argument("record", nargs=-1)
@click.option("--data", metavar="FILE", help="Take the record from a table.")
@click.option("--row", type=int, metavar="N", help="Its row there; the first record is 1.")
@reading_options
@tree_option
@json_option
def explain_command(
    model: str,
    record: tuple[str, ...],
    data: str | None,
    row: int | None,
    tree: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Say why a record gets its answer, and what would change it.

    RECORD is COLUMN=VALUE for each column that the tree reads, or one JSON object. Nothing after
    the = is a missing value.

    \b
      treecomp explain fish.json "no surfacing=1" flippers=0
      treecomp explain fish.json '{"no surfacing": 1, "flippers": null}'
      treecomp explain fish.json --data data/fish.csv --row 3
    """
    from treecomp.inspection.options import split_options
    from treecomp.tables.options import ReadOptions

    if data is not None and record:
        raise click.UsageError("give a RECORD or --data, not both")
    if data is None and row is not None:
        raise click.UsageError("--row needs --data")
    reading = split_options(options, ReadOptions, data)
    loaded = load_model(model, tree)
    loaded.forest.tree  # noqa: B018 (a forest is refused before its record is asked for)
    if data is None:
        values = typed_record(loaded.forest, record)
    else:
        from treecomp.inspection.placing import record_at

        values = record_at(loaded.forest, data, row, reading)
    echo_result(loaded.explain(values), as_json)


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option("--data", metavar="FILE", help="Count the rows that flip, by old and new rule.")
@click.option(
    "--fail-over",
    metavar="SHARE",
    help="Exit with 1 only if more than this share of the rows flip, such as 0.01 or 1%.",
)
@click.option("--limit", type=int, metavar="N", help="List N regions; 0 for all.  [default: 50]")
@click.option(
    "--tolerance", type=float, metavar="X", help="For regression: answers within X are the same."
)
@reading_options
@tree_option
@json_option
def diff_command(
    old: str,
    new: str,
    data: str | None,
    fail_over: str | None,
    tree: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the inputs on which two models answer differently.

    It compares meaning, not text. The exit status is 0 if the models are equivalent, and 1 if
    they differ.

    \b
      treecomp diff old.json new.json
      treecomp diff old.json new.json --data recent.csv --fail-over 1%
    """
    if fail_over is not None:
        options["fail_over"] = _share(fail_over)
    difference = load_model(old, tree).diff(load_model(new, tree), data, **given(options))
    try:
        echo_result(difference, as_json)
    except BrokenPipeError:  # `| head` must not turn a difference into a pass
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if not difference.ok:
        raise click.exceptions.Exit(1)


@click.command("plot")
@click.argument("model")
@click.argument("data")
@click.option("-x", "--x", metavar="COL", help="Across.  [default: the most important number]")
@click.option("-y", "--y", metavar="COL", help="Upwards.  [default: the next]")
@click.option("--hold", multiple=True, metavar="COL=VALUE", help="Fix another column; repeatable.")
@_target_option
@reading_options
@tree_option
@output_option("The .png, .svg or .pdf file to write.")
@json_option
def plot_command(
    model: str,
    data: str,
    x: str | None,
    y: str | None,
    hold: tuple[str, ...],
    tree: int | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Scatter two numeric columns over the model's decision regions.

    A test of any other column goes the way of most training rows, unless --hold gives its value.
    --json prints the regions as a grid.

    \b
      treecomp plot penguins.json data/penguins.csv -o penguins.png
    """
    if not output and not as_json:
        raise click.UsageError("give -o FILE for the picture, or --json")
    if output:
        require_suffix(output, [".png", ".svg", ".pdf"])

    from treecomp.inspection.plots import plane

    loaded = load_model(model, tree)
    regions = plane(
        loaded.forest, data, x, y, hold=typed_values(loaded.forest, hold), **given(options)
    )
    if output:
        from treecomp.inspection.canvas import image
        from treecomp.inspection.scatter import draw

        write_output(output, image(draw(regions), output.suffix.lower()[1:]), [model, data])
    if as_json:
        echo_json(regions.to_dict())


def _drawn(model: Model, path: Path, depth: int | None) -> str | bytes:
    from treecomp.inspection.pictures import SUFFIXES, picture

    require_suffix(path, [*SUFFIXES, ".html"])
    if path.suffix.lower() != ".html":
        return picture(model.forest, path.suffix.lower(), depth)
    if depth is not None:
        raise click.UsageError("a report takes no --depth: its tree folds")

    from treecomp.inspection.report import report

    return report(model.forest)


def _highlighted(source: str, language: str) -> str:
    from pygments import highlight
    from pygments.formatters import TerminalFormatter
    from pygments.lexers import get_lexer_by_name

    return str(highlight(source, get_lexer_by_name(language), TerminalFormatter()))


def _share(text: str) -> float:
    try:
        return float(text[:-1] + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        raise TreecompError(f'--fail-over is a share such as 0.01 or 1%, not "{text}"') from None
