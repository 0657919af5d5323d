"""Makes the commands' flags from the options that the library declares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from treecomp.support.options import Option, declared
from treecomp.tables.read_options import ReadOptions

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def stacked(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flags_of(*holders: type, without: tuple[str, ...] = ()) -> Decorator:
    """A flag for each option of these classes. One that is not given arrives as None."""
    options = {name: each for holder in holders for name, each in declared(holder).items()}
    return stacked(*(_flag(name, each) for name, each in options.items() if name not in without))


def _flag(name: str, option: Option) -> Decorator:
    def converted(_context: click.Context, _flag: click.Parameter, value: Any) -> Any:
        if value is None or value == ():
            return None
        return option.from_text(value) if option.from_text else value

    word = name.replace("_", "-")
    if option.kind is bool:
        spelled = f"--{word}/--no-{word}" if option.negatable else f"--{word}"
        return click.option(spelled, is_flag=True, default=None, help=option.help)
    kind: Any = click.Path(path_type=Path) if option.kind is Path else option.kind
    return click.option(
        *(f"--{each}" for each in (word, option.alias) if each),
        type=click.Choice(option.choices, case_sensitive=False) if option.choices else kind,
        metavar=option.metavar,
        multiple=option.repeats,
        callback=converted,
        help=option.help,
    )


def output_option(text: str, repeats: bool = False, required: bool = False) -> Decorator:
    return click.option(
        "-o",
        "--output",
        "outputs" if repeats else "output",
        type=click.Path(path_type=Path, dir_okay=False),
        multiple=repeats,
        required=required,
        metavar="FILE",
        help=text,
    )


def at_most_one(**flags: Any) -> None:
    used = [
        f"--{name}" for name, value in flags.items() if value is not None and value is not False
    ]
    if len(used) > 1:
        raise click.UsageError(f"{used[0]} and {used[1]} do not go together")


reading_options = flags_of(ReadOptions)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
tree_option = click.option(
    "--tree", type=int, metavar="N", help="Take one tree of a forest, counting from 0."
)
