"""Tells what a file is that a user may bring for a model, and the way forward from it."""

import os
import re
from pathlib import Path

from treecomp.support.files import StrPath

HOW_TO_SAVE = (
    "treecomp reads the files of XGBoost's save_model(\"model.json\") and LightGBM's "
    'save_model("model.txt"); for any other, load it in Python and call treecomp.convert(model)'
)
CONVERTIBLE = "`treecomp convert` imports it"
UBJSON = "an XGBoost model in UBJSON", CONVERTIBLE
_NO_CATBOOST = (
    "treecomp does not read CatBoost, which writes its own code with "
    'save_model(..., format="python") or "cpp"; or refit with LightGBM or XGBoost'
)
_NOT_WHOLE = "a dump leaves out what predicting needs, so save the model with save_model(...)"
_FROM_THE_SOURCE = "give treecomp.convert the model that it was made from"
_TEXT = rb"(?:\xef\xbb\xbf)?\s*"
# By how they begin.
_KINDS = (
    (rb"\x80[\2-\5]|\x78[\x01\x5e\x9c\xda]|ZF0x|c(?:copy_reg|sklearn|xgboost|lightgbm)[\w.]*\n",
     "a pickle, which is never loaded because it can run any code", HOW_TO_SAVE),
    (rb"CBM1", "a CatBoost model", _NO_CATBOOST),
    (_TEXT + rb'\{\s*"(?:ctr_data|features_info|model_info|oblivious_trees)"',
     "a CatBoost model", _NO_CATBOOST),
    (rb"\{[LliU]\0{0,7}[\1-\37]", *UBJSON),
    (_TEXT + rb'\{\s*"learner"', "an XGBoost model", CONVERTIBLE),
    (_TEXT + rb"tree\r?\n", "a LightGBM model", CONVERTIBLE),
    (rb"binf|.{4,200}\0{64}.{0,64}?(?:gbtree|gblinear|dart)", "in XGBoost's old binary format",
     'load it in XGBoost 3.0 or older, and call save_model("model.json")'),
    (_TEXT + rb'(?:booster\[0\]:|0:(?:\[|leaf=)|\[\s*"?\s*\{\s*\\?"nodeid)',
     "a text dump of an XGBoost model", _NOT_WHOLE),
    (_TEXT + rb'\{\s*"name":\s*"tree"', "a JSON dump of a LightGBM model", _NOT_WHOLE),
    (_TEXT + rb"(?:\|--- |digraph )", "a drawing of a tree", _FROM_THE_SOURCE),
    (_TEXT + rb"<.{0,400}PMML", "a PMML model", _FROM_THE_SOURCE),
    (rb"\x08[\1-\37]\x12", "an ONNX model", _FROM_THE_SOURCE),
    (rb"version https://git-lfs", "a Git LFS pointer", "git lfs pull fetches the model itself"),
    (rb"\x1f\x8b|PK\x03\x04|BZh|\xfd7zXZ|\x04\x22\x4d\x18",
     "compressed", f"unpack it. {HOW_TO_SAVE}"),
)  # fmt: skip


def foreign_kind(path: StrPath) -> tuple[str, str] | None:
    """What the file is and what to do about it, unless it is of no known kind."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # a pipe can be read only once
        return None
    with Path(path).open("rb") as file:
        start = file.read(512)
    return next(((what, how) for mark, what, how in _KINDS if re.match(mark, start, re.S)), None)
