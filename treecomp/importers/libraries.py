"""Finds the reader for a model or a model file."""

import json
import os
from pathlib import Path
from typing import Any

from treecomp.importers import from_lightgbm, from_sklearn, from_treecomp, from_xgboost
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.source import Source, reading
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, read_text
from treecomp.support.foreign_files import CONVERTIBLE, HOW_TO_SAVE, UBJSON, foreign_kind

# By package. Any other object is taken for scikit-learn's.
LIBRARIES = {
    "xgboost": from_xgboost.read_object,
    "lightgbm": from_lightgbm.read_object,
    "treecomp": from_treecomp.read_object,
}
_OWNERS = {  # of options
    **dict.fromkeys(("missing", "codes", "sorted_categories"), "XGBoost"),
    "categorical": "LightGBM",
}


def read_source(model: Any, options: ConvertOptions) -> Source:
    if isinstance(model, str | os.PathLike):
        with reading(model):
            source = _read_file(model, options)
    elif read := LIBRARIES.get(type(model).__module__.partition(".")[0]):
        with reading("the model"):
            source = read(model, options)
    else:
        source = from_sklearn.read_estimator(model)
    for option, origin in _OWNERS.items():
        if options.get(option, False) is not False and source.origin != origin:
            raise TreecompError(f'"{option}" is only for {origin} models')
    return source


def _read_file(path: StrPath, options: ConvertOptions) -> Source:
    if (kind := foreign_kind(path)) and kind[1] != CONVERTIBLE:
        raise TreecompError(f"{path} is {kind[0]}; {kind[1]}")
    if kind == UBJSON:
        document = from_xgboost.document_of_ubjson(Path(path).read_bytes(), path)
    elif (text := read_text(path).lstrip()).startswith("tree\n"):
        return from_lightgbm.read_file(text, options)
    else:
        document = json.loads(text) if text.startswith("{") else {}
    if "learner" in document:
        return from_xgboost.read_file(document, options)
    if document.get("format") == "treecomp":
        raise TreecompError(f"{path} is a treecomp model already; `treecomp compile` takes it")
    raise TreecompError(f"{path} is not an XGBoost or LightGBM model file; {HOW_TO_SAVE}")
