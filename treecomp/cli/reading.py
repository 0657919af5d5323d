"""The flags of every command that reads a table."""

from typing import Any

import click

from treecomp.cli.flags import stacked


def split_names(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return None if text is None else [name.strip() for name in text.split(",")]


# Their keyword arguments are `ReadOptions`; None means not given.
reading_options = stacked(
    click.option("--names", metavar="A,B,…", callback=split_names,
                 help="Column names, for a table that has none."),
    click.option("--header/--no-header", default=None,
                 help="Whether the first row holds the names.  [default: judged from the rows]"),
    click.option("--separator", metavar="CHAR",
                 help='What separates the cells, or "tab".  [default: judged from the rows]'),
    click.option("--decimal", type=click.Choice([".", ","]), metavar="MARK",
                 help="The decimal mark, . or ,  [default: judged from the numbers]"),
    click.option("--encoding", metavar="NAME",
                 help="The file's encoding, such as cp1252 or gbk.  [default: UTF-8]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read."),
)  # fmt: skip
