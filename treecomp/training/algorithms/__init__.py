"""One module for each algorithm. Each has `learn(dataset, settings, progress) -> Fitted`."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    module: str  # imported on first use, since it brings numba with it
    does: str  # for the command's help


ALGORITHMS = {
    "auto": Algorithm("auto", "picks its settings and size by cross-validation"),
    "id3": Algorithm("id3", "grows the full textbook tree"),
    "c4.5": Algorithm("c45", "prunes by estimated errors"),
}
