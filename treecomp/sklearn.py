"""The trainer as scikit-learn estimators. They take frames with text and missing cells as is."""

from collections.abc import Callable
from dataclasses import asdict
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from treecomp.api.train import train
from treecomp.support.errors import import_extra
from treecomp.support.options import declared
from treecomp.tables.column_options import ColumnOptions
from treecomp.training.settings import Settings

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

Estimator = TypeVar("Estimator", bound=type)


def _with_parameters(*, without: tuple[str, ...] = ()) -> Callable[[Estimator], Estimator]:
    """Makes training's options a class's parameters. scikit-learn reads them from a signature."""
    columns = {name: () if each.repeats else None for name, each in declared(ColumnOptions).items()}
    defaults = asdict(Settings()) | columns
    for name in ("task", "weights", *without):  # the class and `fit` say these
        del defaults[name]
    leading = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    leading.append(Parameter("algorithm", Parameter.POSITIONAL_OR_KEYWORD, default="auto"))
    rest = [Parameter(name, Parameter.KEYWORD_ONLY, default=d) for name, d in defaults.items()]
    signature = Signature(leading + rest[1:])

    def decorate(estimator: Any) -> Any:
        def __init__(self: Any, *positional: Any, **named: Any) -> None:
            arguments = signature.bind(self, *positional, **named).arguments
            for name, default in defaults.items():
                setattr(self, name, arguments.get(name, default))

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        estimator.__init__ = __init__
        for name, default in defaults.items():  # for one that was pickled before it had them all
            setattr(estimator, name, default)
        return estimator

    return decorate


class _Tree(BaseEstimator):  # type: ignore[misc]
    def _fit(self, X: Any, y: Any, sample_weight: Any, task: str) -> Self:
        self.model_ = train(
            self._table(X, reset=True), y, task=task, weights=sample_weight, **self.get_params()
        )
        return self

    def _table(self, X: Any, reset: bool) -> Any:
        if not reset:
            check_is_fitted(self)
        if not hasattr(X, "columns"):
            # NumPy would make text of every cell in a list of rows that has some.
            cells = np.array(X, object) if isinstance(X, list) else X
            X = check_array(cells, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        is_named = hasattr(self, "feature_names_in_") and not hasattr(X, "dtype")
        if reset or is_named or hasattr(X, "dtype"):
            return X
        return dict(zip(self.model_.features, (X[name] for name in X.columns), strict=True))

    def _labels(self, y: Any) -> Any:
        """Checked as scikit-learn does. A series stays one, so that it names the target."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        checked = check_array(y, dtype=None, ensure_2d=False, input_name="y", estimator=self)
        return y if hasattr(y, "name") else column_or_1d(checked, warn=True)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of what the splits gain."""
        check_is_fitted(self)
        shares = self.model_.importances()
        return np.array([shares.get(name, 0.0) for name in self.model_.features])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@_with_parameters()
class TreeClassifier(ClassifierMixin, _Tree):  # type: ignore[misc]
    """A classification tree. The parameters are `treecomp.train`'s, and `model_` is its model."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = self._labels(y)
        check_classification_targets(y)
        self._fit(X, y, sample_weight, "classify")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        table = self._table(X, reset=False)
        return self.model_.predict(table, self.threads).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        table = self._table(X, reset=False)
        shares = self.model_.predict_proba(table, self.threads)
        if shares.shape[1] == len(self.classes_):
            return shares
        widened = np.zeros((len(shares), len(self.classes_)))  # some class had no weight
        widened[:, np.searchsorted(self.classes_, self.model_.classes)] = shares
        return widened


@_with_parameters(without=("confidence", "class_weights", "threshold"))
class TreeRegressor(RegressorMixin, _Tree):  # type: ignore[misc]
    """A regression tree. The parameters are `treecomp.train`'s, and `model_` is its model."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, self._labels(y), sample_weight, "regress")

    def predict(self, X: Any) -> NDArray[np.float64]:
        table = self._table(X, reset=False)
        return self.model_.predict(table, self.threads)
