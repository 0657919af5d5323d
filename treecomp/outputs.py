"""Sends each kind of output file, told by its suffix, to the subsystem that makes it."""

from pathlib import Path
from typing import Unpack

from treecomp import codegen, model_file
from treecomp.errors import TreecompError
from treecomp.tree import Forest

_PICTURES = (".dot", ".svg", ".png")


def check_destination(path: Path, template: object = None) -> None:
    """Lets a command refuse an output's name before it does any long work."""
    known = (".json", *codegen.SUFFIXES, *_PICTURES, ".html")
    if path.suffix.lower() not in known and not template:
        raise TreecompError(f"cannot tell what to write to {path}; end it with {', '.join(known)}")
    if not path.parent.is_dir():
        raise TreecompError(f"cannot write {path}: there is no folder {path.parent}")


def render_files(
    forest: Forest, path: Path, **options: Unpack[codegen.EmitOptions]
) -> dict[Path, str | bytes]:
    """The content of `path`, and of any file that goes with it."""
    check_destination(path, options.get("template"))
    suffix = path.suffix.lower()
    if suffix == ".json":
        return {path: model_file.dumps(forest)}
    if options.get("template") or suffix in codegen.SUFFIXES:
        return dict(codegen.render_files(forest, path, **options))
    if suffix == ".html":
        from treecomp.inspection.report import report

        return {path: report(forest)}
    from treecomp.inspection.pictures import picture

    return {path: picture(forest, suffix)}
