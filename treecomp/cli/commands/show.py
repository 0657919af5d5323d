"""`treecomp show`."""

import os
import sys
from pathlib import Path

import click

from treecomp.cli.console import echo, echo_json, load_model, require_suffix, write_output
from treecomp.cli.flags import at_most_one, flags_of, json_option, output_option, tree_option
from treecomp.inspection.inspect_options import ShowOptions
from treecomp.support.options import By, checked
from treecomp.tree import Forest


@click.command("show")
@click.argument("model")
@flags_of(ShowOptions)
@tree_option
@click.option("--code", metavar="LANGUAGE", help="Print code instead, such as python or sql.")
@click.option("--importances", is_flag=True, help="Print each column's importance instead.")
@output_option("Write a picture (.svg, .png, .dot) or a report (.html) instead.")
@json_option
def show_command(
    model: str,
    depth: int | None,
    by: By | None,
    tree: int | None,
    code: str | None,
    importances: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Print a tree or a forest with its counts, or draw it.

    \b
      treecomp show lenses.json --depth 2
      treecomp show lenses.json --code python
      treecomp show lenses.json -o report.html
    """
    at_most_one(code=code, importances=importances, output=output)
    at_most_one(code=code, importances=importances, depth=depth)
    at_most_one(importances=importances, by=by)
    at_most_one(output=output, json=as_json)
    checked({"depth": depth}, ShowOptions)
    loaded = load_model(model, tree)
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if output:
        write_output(output, _drawn(loaded.forest, output, depth, by), [model])
    elif code is not None:
        source = loaded.emit(code, by=by)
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

        echo_json(outline_fields(loaded.forest, depth=depth, by=by))
    else:
        echo(loaded.show(depth=depth, by=by, color=color))


def _drawn(forest: Forest, path: Path, depth: int | None, by: By | None) -> str | bytes:
    from treecomp.api.outputs import suffixes_of
    from treecomp.pictures.drawing import picture
    from treecomp.pictures.report import report

    require_suffix(path, suffixes_of("picture", "report"))
    if path.suffix.lower() in suffixes_of("picture"):
        return picture(forest, path.suffix.lower(), depth, by)
    if depth is not None:
        raise click.UsageError("a report takes no --depth: its tree folds")
    return report(forest, by)


def _highlighted(source: str, language: str) -> str:
    from pygments import highlight
    from pygments.formatters import TerminalFormatter
    from pygments.lexers import get_lexer_by_name

    return str(highlight(source, get_lexer_by_name(language), TerminalFormatter()))
