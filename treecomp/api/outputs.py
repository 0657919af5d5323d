"""Sends each kind of output file, told by its suffix, to the subsystem that makes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from treecomp import codegen
from treecomp.core import model_file
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, protect_inputs
from treecomp.tree import Forest

_PICTURES = (".dot", ".svg", ".png")


def check_destinations(
    paths: Sequence[Path], inputs: Sequence[StrPath], options: Mapping[str, Any]
) -> None:
    """Lets a command refuse its outputs' names before it does any long work."""
    known = (".json", *codegen.SUFFIXES, *_PICTURES, ".html")
    for path in paths:
        if path.suffix.lower() not in known and not options.get("template"):
            raise TreecompError(
                f"cannot tell what to write to {path}; end it with {', '.join(known)}"
            )
        if not path.parent.is_dir():
            raise TreecompError(f"cannot write {path}: there is no folder {path.parent}")
    protect_inputs(paths, [*inputs, options.get("template")])


def render_outputs(
    forest: Forest,
    paths: Sequence[Path],
    inputs: Sequence[StrPath] = (),
    **options: Unpack[codegen.EmitOptions],
) -> dict[Path, str | bytes]:
    """The content of each path, and of any file that goes with it. None of them is an input."""
    check_destinations(paths, inputs, options)
    contents: dict[Path, str | bytes] = {}
    # A .c goes last, so that a .h of the same name is the one that declares it.
    for path in sorted(paths, key=lambda path: path.suffix.lower() == ".c"):
        contents |= _render(forest, path, **options)
    protect_inputs(contents, [*inputs, options.get("template")])
    return contents


def _render(
    forest: Forest, path: Path, **options: Unpack[codegen.EmitOptions]
) -> dict[Path, str | bytes]:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return {path: model_file.dumps(forest)}
    if options.get("template") or suffix in codegen.SUFFIXES:
        return dict(codegen.render_files(forest, path, **options))
    if suffix == ".html":
        from treecomp.pictures.report import report

        return {path: report(forest)}
    from treecomp.pictures.drawing import picture

    return {path: picture(forest, suffix)}
