"""Sends each kind of output file, told by its suffix, to the subsystem that makes it."""

from pathlib import Path
from typing import Unpack

from treecomp import codegen, model_file
from treecomp.errors import TreecompError
from treecomp.tree import Forest

_PICTURES = (".dot", ".svg", ".png")


def check_suffix(path: Path) -> None:
    """Lets a command refuse an output's name before it does any long work."""
    known = (".json", *codegen.SUFFIXES, *_PICTURES, ".html")
    if path.suffix.lower() not in known:
        raise TreecompError(f"cannot tell what to write to {path}; end it with {', '.join(known)}")


def render_files(
    forest: Forest, path: Path, **options: Unpack[codegen.EmitOptions]
) -> dict[Path, str | bytes]:
    """The content of `path`, and of any file that goes with it."""
    suffix = path.suffix.lower()
    if not options.get("template"):
        check_suffix(path)
        if suffix == ".json":
            return {path: model_file.dumps(forest)}
        if suffix in _PICTURES:
            from treecomp.inspection.pictures import picture

            return {path: picture(forest, suffix)}
        if suffix == ".html":
            from treecomp.inspection.report import report

            return {path: report(forest)}
    return dict(codegen.render_files(forest, path, **options))
