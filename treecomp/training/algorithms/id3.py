"""The textbook's tree: information gain, a branch for each category, and no pruning."""

from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.grow import grow
from treecomp.training.leaves import Skeleton, lone_tree, skeleton
from treecomp.training.prepare import prepare, threads_for
from treecomp.training.settings import Settings


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    return Fitted(lone_tree(dataset, _grown(dataset, settings, progress), "id3"))


def _grown(dataset: Dataset, settings: Settings, progress: Progress | None) -> Skeleton:
    threads = threads_for(dataset, settings.threads)
    prepared = prepare(dataset, threads)
    draft = grow(prepared, limits_of(settings), threads, advancing(progress, dataset.n_rows))
    return skeleton(prepared, prune.within_budget(draft, settings.max_leaves))
