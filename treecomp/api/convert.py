"""`treecomp.convert`: another library's model, as a model of ours."""

import warnings
from typing import Any, Unpack, cast

import numpy as np

from treecomp.core.threshold import with_threshold
from treecomp.importers.assembly import assemble, headline, renamed
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.libraries import read_source
from treecomp.importers.wrappers import unwrapped
from treecomp.model import Model
from treecomp.support.options import checked


def convert(model: Any, **options: Unpack[ConvertOptions]) -> Model:
    """Imports a fitted scikit-learn, XGBoost or LightGBM model, a pipeline, or a model file.

    A fitted model is run beside the result, and any difference is refused. `data`, rows as it takes
    them, is checked too, and shows what it does not record: categories, types and sparseness.
    """
    options = cast(ConvertOptions, checked(options, ConvertOptions))
    # The source is asked about odd values, up to both ends of the floats.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        parts = unwrapped(model)
        source = read_source(parts.estimator, options)
        own, front, remarks = assemble(parts, source, options)
        forest = renamed(own, options)
        if (threshold := options.get("threshold")) is not None:
            forest = with_threshold(forest, threshold)
        verdict = "Not checked: only a fitted model, given in Python, can be run beside the result."
        if source.run:
            from treecomp.importers.check import check

            verdict = check(model, own, front)
    return Model(forest, "\n".join((headline(forest), *remarks, verdict)))
