"""What scikit-learn puts around an estimator: calibration, a threshold, a transformed target."""

import copy
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from treecomp.core.threshold import score_limit, with_one_score, with_threshold
from treecomp.core.totals import fold_up
from treecomp.importers.pipeline_steps import is_passthrough, sklearn_name
from treecomp.importers.source import Source, unsupported
from treecomp.tree import LEAF, Combine, Floats, Forest, Link


@dataclass(frozen=True)
class Parts:
    transformers: list[Any]
    estimator: Any
    wrappers: list[Any]  # from the innermost


def unwrapped(model: Any) -> Parts:
    transformers: list[Any] = []
    wrappers: list[Any] = []
    while True:
        name = sklearn_name(model)
        if name == "Pipeline":
            *steps, model = (step for _, step in model.steps)
            transformers += [step for step in steps if not is_passthrough(step)]
        elif name == "FrozenEstimator":
            model = model.estimator
        elif name in ("RFE", "RFECV") and hasattr(model, "estimator_"):  # which also predict
            transformers, model = [*transformers, model], model.estimator_
        elif name in _WRAPPERS:
            wrappers.insert(0, model)
            model = _inside(model)
        elif name and hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            return Parts(transformers, model, wrappers)


def wrapped(forest: Forest, wrapper: Any, source: Source) -> Forest:
    return _WRAPPERS[sklearn_name(wrapper)](forest, wrapper, source)


def _inside(wrapper: Any) -> Any:
    name = sklearn_name(wrapper)
    if pairs := getattr(wrapper, "calibrated_classifiers_", None):
        if len(pairs) > 1:
            raise unsupported(
                f"a {name} that averages {len(pairs)} calibrated models",
                "refit it with ensemble=False, or around a FrozenEstimator",
            )
        return pairs[0].estimator
    for part in ("regressor_", "estimator_"):
        if hasattr(wrapper, part):
            return getattr(wrapper, part)
    if name != "FixedThresholdClassifier":  # which may be put around a fitted model
        raise unsupported(f"a {name} that is not fitted")
    return wrapper.estimator


def _calibrated(forest: Forest, wrapper: Any, source: Source) -> Forest:
    pair = wrapper.calibrated_classifiers_[0]
    if wrapper.classes_.tolist() != list(forest.classes or ()):
        raise unsupported("a calibration on other classes than its estimator's")
    forest = replace(forest, threshold=None)
    if forest.combine is None:
        return _with_calibrated_leaves(forest, pair)
    if pair.method not in ("sigmoid", "isotonic"):
        raise unsupported(f'calibration by "{pair.method}"', 'refit with "sigmoid" or "isotonic"')
    if len(pair.calibrators) == 1:
        forest = with_one_score(forest)
    assert forest.combine
    combine = _calibrators_input(forest.combine, pair, source)
    if pair.method == "sigmoid":
        scale = tuple(-float(each.a_) for each in pair.calibrators)
        shift = tuple(-float(each.b_) for each in pair.calibrators)
        links: tuple[Link, ...] = (Link("affine", scale, shift), Link("sigmoid"))
    else:
        xs = tuple(tuple(each.X_thresholds_.tolist()) for each in pair.calibrators)
        ys = tuple(tuple(each.y_thresholds_.tolist()) for each in pair.calibrators)
        links = (Link("piecewise", xs=xs, ys=ys),)
    combine = replace(combine, links=combine.links + links)
    if len(combine.base) > 1:
        return replace(forest, combine=replace(combine, links=(*combine.links, Link("normalize"))))
    if links[0].scale < (0,) and links[0].kind == "affine":  # the second class must win above
        trees = tuple(replace(tree, values=0.0 - tree.values) for tree in forest.trees)
        turned = (Link("affine", (-1.0,), (0.0,)), *combine.links)
        forest = replace(forest, trees=trees)
        combine = replace(combine, base=(0.0 - combine.base[0],), links=turned)
    return replace(forest, combine=replace(combine, threshold=score_limit(combine, 0.5)))


def _calibrators_input(combine: Combine, pair: Any, source: Source) -> Combine:
    """What gives the calibrators their input, which differs between versions, so they are asked."""
    given: list[Floats] = []
    spy = SimpleNamespace(predict=lambda scores: given.append(scores) or np.ones(len(scores)))  # type: ignore[func-returns-value]
    share, n_classes = 1 / 64, len(pair.classes)
    _with_answers(pair, np.full((1, n_classes), share), [spy] * len(pair.calibrators))
    if given[0][0] == share:
        return combine
    if given[0][0] == _SOME_SCORE:
        return Combine(combine.base)
    least = float(np.finfo(source.precision).eps)
    limits = ((least, 1 - least),) * len(combine.base)
    logit = Link("piecewise", xs=limits, ys=limits), Link("logit")
    return replace(combine, links=combine.links + logit)


_SOME_SCORE = 7.0


def _with_answers(pair: Any, shares: Floats, calibrators: list[Any]) -> Any:
    """The calibrated probabilities, were the estimator to give these."""

    def predict_proba(_: Any) -> Floats:
        return shares

    def decision_function(_: Any) -> Floats:
        return np.full(shares.shape if shares.shape[1] > 2 else len(shares), _SOME_SCORE)

    pair, estimator = copy.copy(pair), pair.estimator
    while sklearn_name(estimator) == "FrozenEstimator":
        estimator = estimator.estimator
    pair.estimator, pair.calibrators = copy.copy(estimator), calibrators
    for method in (predict_proba, decision_function):
        if hasattr(estimator, method.__name__):
            setattr(pair.estimator, method.__name__, method)
    return pair.predict_proba(np.zeros((len(shares), 1)))


def _with_calibrated_leaves(forest: Forest, pair: Any) -> Forest:
    tree = forest.tree
    leaves = np.flatnonzero(tree.feature == LEAF)
    shares = np.array([forest.leaf_probabilities(leaf) for leaf in leaves.tolist()])
    shares = _with_answers(pair, shares, pair.calibrators)
    weights = np.zeros((tree.n_nodes, shares.shape[1]))
    weights[leaves] = shares * tree.rows[leaves, None]
    label = fold_up(tree, weights).argmax(axis=1).astype(np.int32)
    label[leaves] = shares.argmax(axis=1)
    return replace(forest, trees=(replace(tree, probabilities=shares, label=label),))


def _thresholded(forest: Forest, wrapper: Any, _: Source) -> Forest:
    """Its positive class wins from the threshold up, where our second class wins above it."""
    if len(forest.classes or ()) != 2:
        raise unsupported(f"a {sklearn_name(wrapper)} that does not have two classes")
    assert forest.classes
    on_scores = wrapper.response_method == "decision_function"
    if sklearn_name(wrapper) == "FixedThresholdClassifier":
        positive, limit = wrapper.pos_label, wrapper.threshold
        limit = (0.0 if on_scores else 0.5) if limit == "auto" else float(limit)
    else:
        positive, limit = wrapper._curve_scorer._get_pos_label(), float(wrapper.best_threshold_)
    is_second = positive is None or positive == forest.classes[1]
    if on_scores and (combine := forest.combine):
        score = (math.nextafter(limit, -math.inf) if is_second else -limit) / combine.divisor
        shown = combine.linked([score])[0]
        return replace(forest, combine=replace(combine, threshold=score), threshold=shown)
    shown = limit if is_second else round(1 - limit, 15)
    # The first class's probability is its own sum, which rounds otherwise than one less ours.
    above = math.nextafter(limit, -math.inf) if is_second else shown + 1e-15
    forest = with_threshold(forest, min(max(above, 0.0), 1.0))
    if above < 0 and forest.combine:
        forest = replace(forest, combine=replace(forest.combine, threshold=-sys.float_info.max))
    elif above < 0:
        forest = replace(forest, trees=(replace(forest.tree, label=forest.tree.label * 0 + 1),))
    return replace(forest, threshold=min(max(shown, 0.0), 1.0))


def _with_target_restored(forest: Forest, wrapper: Any, _: Source) -> Forest:
    def restored(numbers: Any) -> Floats:
        column = np.array(numbers, np.float64)[:, None]
        return np.asarray(wrapper.transformer_.inverse_transform(column), np.float64).ravel()

    if (combine := forest.combine) is None:
        return replace(forest, trees=(replace(forest.tree, values=restored(forest.tree.values)),))
    links = _links_like(restored)
    if links is None:
        step = wrapper.transformer_
        name = getattr(getattr(step, "func", None), "__name__", type(step).__name__)
        raise unsupported(
            f"a forest whose target is transformed by {name}",
            "treecomp can undo a logarithm or a scaler",
        )
    return replace(forest, combine=replace(combine, links=combine.links + links))


def _links_like(function: Callable[[Any], Floats]) -> tuple[Link, ...] | None:
    """A straight line or an exponential through three of its points, if it has all the others."""

    def affine(scale: float, shift: float) -> tuple[Link, ...]:
        """Without the rounding that finding them left, and nothing for what changes nothing."""
        scale, shift = (round(x) if abs(x - round(x)) < 1e-13 else float(x) for x in (scale, shift))
        return () if (scale, shift) == (1, 0) else (Link("affine", (scale + 0.0,), (shift + 0.0,)),)

    points = np.linspace(-8, 24, 97)
    try:
        (at_0, at_1, at_2), values = function([0, 1, 2]).tolist(), function(points)
        candidates = [affine((values[-1] - at_0) / points[-1], at_0)]
        growth = (at_2 - at_1) / (at_1 - at_0)
        if growth > 0 and growth != 1:
            scale = (at_1 - at_0) / (growth - 1)
            candidates += [
                (*affine(math.log(growth), 0), Link("exp"), *affine(scale, at_0 - scale))
            ]
    except (ValueError, ArithmeticError):
        return None
    for links in candidates:
        ours = [Combine((0.0,), links=links).linked([point])[0] for point in points.tolist()]
        if np.allclose(ours, values, rtol=1e-11, atol=1e-11 * abs(at_1 - at_0)):
            return links
    return None


_WRAPPERS: dict[str, Callable[[Forest, Any, Source], Forest]] = {
    "CalibratedClassifierCV": _calibrated,
    "FixedThresholdClassifier": _thresholded,
    "TunedThresholdClassifierCV": _thresholded,
    "TransformedTargetRegressor": _with_target_restored,
}
