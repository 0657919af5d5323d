"""The textbook's tree: information gain, a branch for each category, and no pruning."""

from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.grow import grow
from treecomp.training.leaves import lone_tree
from treecomp.training.prepare import prepare, threads_for
from treecomp.training.settings import Settings


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    threads = threads_for(dataset, settings.threads)
    prepared = prepare(dataset, threads)
    draft = grow(prepared, limits_of(settings), threads, advancing(progress, dataset.n_rows))
    if settings.max_leaves:
        loss, unit = draft.loss, prepared.table.unit
        if dataset.classes:  # leaves that correct no error go to the splits that rank
            loss = prune.errors_then_bits(loss / unit, prune.tally(prepared, draft, unit).bits)
        draft = prune.within_budget(draft, loss, settings.max_leaves)
    return Fitted(lone_tree(prepared, draft, "id3"))
