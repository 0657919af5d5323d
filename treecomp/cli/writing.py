"""The last step of every command that makes files from a model."""

from collections.abc import Mapping
from pathlib import Path

import click


def write_and_say(contents: Mapping[Path, str | bytes]) -> None:
    from treecomp.files import write_files

    write_files(contents)
    for path, content in contents.items():
        size = len(content.encode() if isinstance(content, str) else content)
        click.echo(f"Wrote {path} ({size:,} bytes).", err=True)
