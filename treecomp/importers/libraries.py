"""Finds the reader for a model or a model file."""

import json
import os
import re
from pathlib import Path
from typing import Any, cast

from treecomp.importers import from_lightgbm, from_sklearn, from_treecomp, from_xgboost
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.source import Source, reading
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, read_text
from treecomp.support.foreign_files import CONVERTIBLE, HOW_TO_SAVE, UBJSON, foreign_kind, start_of

# By package. Each module has `read_object` and `is_its_file`, and `read_file` if that can be true.
# A file's content is its JSON document, or else its text.
LIBRARIES: dict[str, Any] = {
    "xgboost": from_xgboost,
    "lightgbm": from_lightgbm,
    "treecomp": from_treecomp,
}
_OWNERS = {  # of options
    **dict.fromkeys(("missing", "codes", "sorted_categories"), "XGBoost"),
    "categorical": "LightGBM",
}


def read_source(model: Any, options: ConvertOptions) -> Source:
    if isinstance(model, str | os.PathLike):
        with reading(model):
            source = _read_file(model, options)
    elif library := LIBRARIES.get(type(model).__module__.partition(".")[0]):
        with reading("the model"):
            source = library.read_object(model, options)
    else:
        source = from_sklearn.read_estimator(model)
    for option, origin in _OWNERS.items():
        if options.get(option, False) is not False and source.origin != origin:
            raise TreecompError(f'"{option}" is only for {origin} models')
    return source


def _read_file(path: StrPath, options: ConvertOptions) -> Source:
    if (kind := foreign_kind(path)) and kind[1] != CONVERTIBLE:
        raise TreecompError(f"{path} is {kind[0]}; {kind[1]}")
    if re.match(UBJSON, start_of(path)):
        content = from_xgboost.document_of_ubjson(Path(path).read_bytes(), path)
    else:
        text = read_text(path).lstrip()
        content = json.loads(text) if text.startswith("{") else text
    for library in LIBRARIES.values():
        if library.is_its_file(content):
            return cast(Source, library.read_file(content, options))
    if isinstance(content, dict) and content.get("format") == "treecomp":
        raise TreecompError(f"{path} is a treecomp model already; `treecomp compile` takes it")
    raise TreecompError(f"{path} is not an XGBoost or LightGBM model file; {HOW_TO_SAVE}")
