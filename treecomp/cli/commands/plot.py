"""`treecomp plot`."""

from pathlib import Path
from typing import Any

import click

from treecomp.cli.console import echo_json, load_model, require_suffix, write_output
from treecomp.cli.flags import flags_of, json_option, output_option, tree_option
from treecomp.cli.typed_records import typed_values
from treecomp.inspection.inspect_options import PlotOptions


@click.command("plot")
@click.argument("model")
@click.argument("data")
@click.option("-x", "--x", metavar="COL", help="Across.  [default: the most important number]")
@click.option("-y", "--y", metavar="COL", help="Upwards.  [default: the next]")
@click.option("--hold", multiple=True, metavar="COL=VALUE", help="Fix another column; repeatable.")
@flags_of(PlotOptions)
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

    from treecomp.pictures.plots import plane

    loaded = load_model(model, tree)
    regions = plane(loaded.forest, data, x, y, hold=typed_values(loaded.forest, hold), **options)
    if output:
        from treecomp.pictures.canvas import image
        from treecomp.pictures.scatter import draw

        write_output(output, image(draw(regions), output.suffix.lower()[1:]), [model, data])
    if as_json:
        echo_json(regions.to_dict())
