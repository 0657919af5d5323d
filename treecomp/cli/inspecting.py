"""The flags and the output that the inspecting commands share."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from treecomp.cli.flags import Decorator
from treecomp.errors import TreecompError

if TYPE_CHECKING:
    from treecomp.model import Model

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
tree_option = click.option(
    "--tree", type=int, metavar="N", help="Take one tree of a forest, counting from 0."
)


def output_option(text: str) -> Decorator:
    path = click.Path(path_type=Path, dir_okay=False)
    return click.option("-o", "--output", type=path, metavar="FILE", help=text)


def load_model(path: str, tree: int | None) -> Model:
    from treecomp.model import load

    return load(path) if tree is None else load(path).tree(tree)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def echo_json(content: Any) -> None:
    echo(json_text(content))


def echo_result(result: Any, as_json: bool) -> None:
    echo(json_text(result.to_dict()) if as_json else str(result))


def echo(text: str, end: str = "\n") -> None:
    click.echo(text + end, nl=False, color=True)  # click would search it all for colour codes


def json_text(content: Any) -> str:
    return json.dumps(content, ensure_ascii=False, allow_nan=False)


def at_most_one(**flags: Any) -> None:
    used = [
        f"--{name}" for name, value in flags.items() if value is not None and value is not False
    ]
    if len(used) > 1:
        raise click.UsageError(f"{used[0]} and {used[1]} do not go together")


def require_suffix(path: Path, known: list[str]) -> None:
    if path.suffix.lower() not in known:
        raise TreecompError(f"cannot tell what to write to {path}; end it with {', '.join(known)}")


def write_output(path: Path, content: str | bytes, inputs: list[str | None]) -> None:
    from treecomp.files import protect_inputs, write_files

    protect_inputs([path], inputs)
    write_files({path: content})
    click.echo(f"Wrote {path}.", err=True)
