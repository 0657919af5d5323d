"""`treecomp.convert`: another library's model, as a model of ours."""

from typing import Any, Unpack, cast

import numpy as np

from treecomp.importers.assembly import assemble, summary
from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.libraries import read_source
from treecomp.importers.pipelines import unwrapped
from treecomp.model import Model
from treecomp.support.options import checked


@np.errstate(all="ignore")  # cuts run to both ends of the floats; what overflows is refused later
def convert(model: Any, **options: Unpack[ConvertOptions]) -> Model:
    """Imports a fitted scikit-learn, XGBoost or LightGBM model, a pipeline, or a model file."""
    options = cast(ConvertOptions, checked(options, ConvertOptions))
    transformers, estimator = unwrapped(model)
    source = read_source(estimator, options)
    forest = assemble(transformers, source, options)
    return Model(forest, summary(forest, transformers, source))
