"""What a user may say of a model to be imported."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

import numpy as np

from treecomp.features import Category
from treecomp.support.options import THRESHOLD, Option, split_names


def _listed(given: Any) -> list[Any]:
    entries = [given] if isinstance(given, str) else given
    return [each.item() if isinstance(each, np.generic) else each for each in entries]


class ConvertOptions(TypedDict, total=False):
    data: Annotated[
        Any, Option("Rows that it was fitted on, to show what the model does not record.", "FILE")
    ]
    names: Annotated[
        Sequence[str] | None,
        Option("Name all the columns.", "A,B,…", from_text=split_names, check=_listed),
    ]
    target: Annotated[str, Option("Name what the model predicts.  [default: target]", "NAME")]
    classes: Annotated[
        Sequence[Category] | None,
        Option("Name the classes 0, 1, … in order.", "A,B,…", from_text=split_names, check=_listed),
    ]
    missing: Annotated[
        float | None, Option("The number that XGBoost took for missing.", "X", kind=float)
    ]
    categorical: Annotated[
        Sequence[str] | None,
        Option("LightGBM: a column that had a category type.", "COL", repeats=True, check=_listed),
    ]
    codes: Annotated[
        bool,
        Option("XGBoost: records hold the codes of categories that it did not name.", kind=bool),
    ]
    sorted_categories: Annotated[
        bool,
        Option("XGBoost: its categories were all the values in the data, sorted.", kind=bool),
    ]
    exact: Annotated[bool, Option("Match text only as the source spells it.", kind=bool)]
    threshold: Annotated[float | None, THRESHOLD]
    float32: bool  # whether a pipeline's steps are given float32; the command takes no pipeline
