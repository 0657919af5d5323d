"""Sends each kind of output file, told by its suffix, to the subsystem that makes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from treecomp.codegen.code_options import CodeOptions
from treecomp.codegen.languages import languages, settled, suffixes
from treecomp.core import model_file
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, protect_inputs
from treecomp.tree import Forest

# What each suffix means: by kind of file, its name in a help text and its suffixes.
_KINDS = {
    "model": ("the model", [".json"]),
    "code": ("code", suffixes()),
    "picture": ("a picture", [".dot", ".svg", ".png"]),
    "report": ("a report", [".html"]),
}


def suffixes_of(*kinds: str) -> list[str]:
    return [suffix for kind in kinds or _KINDS for suffix in _KINDS[kind][1]]


def described(*kinds: str) -> str:
    """Such as "a picture (.dot, .svg, .png) or a report (.html)". With no kinds, all."""
    *rest, last = (f"{_KINDS[k][0]} ({', '.join(suffixes_of(k))})" for k in kinds or _KINDS)
    return f"{', '.join(rest)} or {last}" if rest else last


def check_destinations(
    paths: Sequence[Path], inputs: Sequence[StrPath], options: Mapping[str, Any]
) -> None:
    """Lets a command refuse its outputs' names before it does any long work."""
    for path in paths:
        _kind_of(path, options)
        if not path.parent.is_dir():
            raise TreecompError(f"cannot write {path}: there is no folder {path.parent}")
    protect_inputs(paths, [*inputs, options.get("template")])


def render_outputs(
    forest: Forest, paths: Sequence[Path], inputs: Sequence[StrPath] = (), **options: Any
) -> dict[Path, str | bytes]:
    """The content of each path, and of any file that goes with it. None of them is an input."""
    check_destinations(paths, inputs, options)
    contents: dict[Path, str | bytes] = {}
    # These go last, so that a header that is also asked for is the one that declares its source.
    # A template writes a .json too, unless there is another output for it to write.
    keeps_model = any(path.suffix.lower() != ".json" for path in paths)
    paired = {suffix for language in languages().values() for suffix in language.companions}
    for path in sorted(paths, key=lambda path: path.suffix.lower() in paired):
        contents |= _render(forest, path, _kind_of(path, options, keeps_model), options)
    protect_inputs(contents, [*inputs, options.get("template")])
    return contents


def _kind_of(path: Path, options: Mapping[str, Any], keeps_model: bool = False) -> str:
    kind = next((each for each in _KINDS if path.suffix.lower() in suffixes_of(each)), None)
    if options.get("template") and not (kind == "model" and keeps_model):
        return "code"
    if not kind:
        known = ", ".join(suffixes_of())
        raise TreecompError(f"cannot tell what to write to {path}; end it with {known}")
    return kind


def _render(
    forest: Forest, path: Path, kind: str, options: Mapping[str, Any]
) -> Mapping[Path, str | bytes]:
    if kind == "code":
        from treecomp.codegen.rendering import render_files

        return render_files(forest, path, options)
    shared = settled(CodeOptions, options)
    forest = shared.applied_to(forest)
    if kind == "model":
        return {path: model_file.dumps(forest)}
    if kind == "report":
        from treecomp.pictures.report import report

        return {path: report(forest, shared.by)}
    from treecomp.pictures.drawing import picture

    return {path: picture(forest, path.suffix.lower(), by=shared.by)}
