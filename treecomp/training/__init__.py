"""Datasets in, trees out."""

from treecomp.training.fitting import Fitted, Progress, fit
from treecomp.training.settings import ClassWeights, Settings

__all__ = ["ClassWeights", "Fitted", "Progress", "Settings", "fit"]
