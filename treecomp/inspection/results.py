from treecomp.support.results import Result  # noqa: F401
