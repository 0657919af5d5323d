"""Finds the reader for a model or a model file."""

import json
import os
from pathlib import Path
from typing import Any, cast

from treecomp.importers import from_lightgbm, from_sklearn, from_xgboost
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.source import Source, reading, unsupported
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, read_text

# By package. Each module has `read_object`, `is_its_file` and `read_file`; a file's content is its
# JSON document, or else its text.
LIBRARIES: dict[str, Any] = {"xgboost": from_xgboost, "lightgbm": from_lightgbm}
_HOW_TO_SAVE = (
    "treecomp reads the files of XGBoost's save_model(\"model.json\") and LightGBM's "
    'save_model("model.txt"); for any other, load it in Python and call treecomp.convert(model)'
)
# How the files begin that people are likely to bring instead.
_OTHER_FORMATS = {
    (b"\x80", b"\x78\x9c", b"\x78\x5e", b"\x78\x01", b"\x78\xda"): (
        "a pickle, which is never loaded because it can run any code"
    ),
    (b"{L", b"binf"): "in XGBoost's binary format",
    (b"\x1f\x8b", b"PK\x03\x04"): "compressed",
}


def read_source(model: Any, options: ConvertOptions) -> Source:
    module = type(model).__module__
    if module == "treecomp.sklearn":
        raise unsupported(f"a {type(model).__name__}", "once fitted, its model_ is the model")
    if isinstance(model, str | os.PathLike):
        with reading(model):
            source = _read_file(model, options)
    elif library := LIBRARIES.get(module.partition(".")[0]):
        with reading("the model"):
            source = library.read_object(model, options)
    else:
        source = from_sklearn.read_estimator(model)
    for option, origin in (("missing", "XGBoost"), ("categorical", "LightGBM")):
        if option in options and source.origin != origin:
            raise TreecompError(f'"{option}" is only for {origin} models')
    return source


def _read_file(path: StrPath, options: ConvertOptions) -> Source:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with Path(path).open("rb") as file:
            start = file.read(4)
        for signatures, what in _OTHER_FORMATS.items():
            if start.startswith(signatures):
                raise TreecompError(f"{path} is {what}; {_HOW_TO_SAVE}")
    text = read_text(path).lstrip()
    content = json.loads(text) if text.startswith("{") else text
    for library in LIBRARIES.values():
        if library.is_its_file(content):
            return cast(Source, library.read_file(content, options))
    if isinstance(content, dict) and content.get("format") == "treecomp":
        raise TreecompError(f"{path} is a treecomp model already; `treecomp compile` takes it")
    raise TreecompError(f"{path} is not an XGBoost or LightGBM model file; {_HOW_TO_SAVE}")
