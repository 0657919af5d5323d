"""A decision-tree compiler: a table in, a readable predictor with no dependencies out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treecomp.support.errors import ReadingWarning, TreecompError, UnseenWarning

if TYPE_CHECKING:
    from treecomp import neighbors, sklearn, spark  # noqa: F401
    from treecomp.api.convert import convert
    from treecomp.api.cross_validate import cross_validate
    from treecomp.api.train import entropy, gains, train
    from treecomp.api.verify import verify
    from treecomp.model import Model, from_dict, load

__all__ = ["Model", "TreecompError", "UnseenWarning", "convert", "cross_validate", "entropy"]
__all__ += ["ReadingWarning", "from_dict", "gains", "load", "train", "verify"]

# Names load on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    **dict.fromkeys(("Model", "from_dict", "load"), "model"),
    **dict.fromkeys(("entropy", "gains", "train"), "api.train"),
    **{name: f"api.{name}" for name in ("convert", "cross_validate", "verify")},
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"treecomp.{_HOMES[name]}"), name)
    if name in ("neighbors", "sklearn", "spark"):
        return import_module(f"treecomp.{name}")
    raise AttributeError(f"module 'treecomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
