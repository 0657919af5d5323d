"""The default algorithm: picks how to grow, and how large, by cross-validation."""

from dataclasses import dataclass

import numpy as np

from treecomp.training import pruning
from treecomp.training.growing import Advance, grow
from treecomp.training.kernels.layout import Draft, Rules
from treecomp.training.preparing import Prepared
from treecomp.training.settings import Settings

MIN_ROWS = 50
_PRICES = np.geomspace(0.01, 1000, 24)


@dataclass(frozen=True)
class Plan:
    rules: Rules
    settings: Settings
    n_rows: int


def plan(prepared: Prepared, limits: Rules, settings: Settings) -> Plan:
    rules = limits._replace(two_groups=True, cut_charge=1.0, group_charge=1.0)
    return Plan(rules, settings, 5 * prepared.dataset.n_rows)


def grow_tuned(prepared: Prepared, plan: Plan, threads: int, advance: Advance) -> tuple[Draft, str]:
    n = prepared.dataset.n_rows
    folds = np.random.default_rng(plan.settings.seed).permutation(n) % 5
    curve, prices = 0, None
    for fold in range(5):
        draft = grow(prepared.keeping(folds != fold), plan.rules, threads, advance)
        prices = _PRICES * draft.loss[0] / n if prices is None else prices
        held = pruning.HeldOut.of(prepared, np.flatnonzero(folds == fold)).losses(draft)
        curve += pruning.price_path(draft, draft.loss, held, prices)[0]
    draft = grow(prepared, plan.rules, threads, advance)
    draft = pruning.at_price(draft, draft.loss, prices[np.argmin(curve)])
    if plan.settings.max_leaves:
        draft = pruning.within_budget(draft, draft.loss, plan.settings.max_leaves)
    return draft, "Chose the size by 5-fold cross-validation."
