"""One module for each algorithm. Each has `learn(dataset, settings, progress) -> Fitted`."""

# The module, which brings numba and so is imported on first use, and words for the help.
ALGORITHMS = {
    "auto": ("auto", "picks its settings and size by cross-validation"),
    "id3": ("id3", "grows the full textbook tree"),
    "c4.5": ("c45", "prunes by estimated errors"),
    "boosted": ("boosted", "adds up small trees, for the most accuracy at a given size"),
}
