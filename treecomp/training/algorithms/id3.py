"""The textbook's tree: information gain, a branch for each category, and no pruning."""

from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.grow import grow
from treecomp.training.kernels.records import Draft
from treecomp.training.leaves import lone_tree
from treecomp.training.prepare import Prepared, prepare, threads_for
from treecomp.training.settings import Settings


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    threads = threads_for(dataset, settings.threads)
    prepared = prepare(dataset, threads)
    draft = grow(prepared, limits_of(settings), threads, advancing(progress, dataset.n_rows))
    draft = within_budget(prepared, draft, prepared.rows.unit, settings.max_leaves)
    return Fitted(lone_tree(prepared, draft, "id3"))


def within_budget(prepared: Prepared, draft: Draft, unit: float, max_leaves: int | None) -> Draft:
    """Leaves that correct no error go to the splits that rank."""
    if max_leaves is None:
        return draft
    loss = draft.loss
    if prepared.rows.n_classes:
        loss = prune.errors_then_bits(loss / unit, prune.tally(prepared, draft, unit).bits)
    return prune.within_budget(draft, loss, max_leaves)
