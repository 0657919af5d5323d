"""The colours of classes and numbers, the same in pictures, plots and the report."""

from functools import lru_cache

# The first seven are Okabe and Ito's, which stay apart under the common colour blindnesses.
_CLASSES = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442",
    "#7b52ab", "#8c6d31", "#a3c14a", "#9e1f3d", "#1b3a6b", "#7fd1c7", "#777777",
)  # fmt: skip
INK, FAINT, LINE = "#1f2933", "#5f6b76", "#a9b3bd"


def class_colour(index: int) -> str:
    return _CLASSES[index % len(_CLASSES)]


@lru_cache(256)
def tint(colour: str, strength: float) -> str:
    """From white at 0 to the colour itself at 1."""
    channels = (round(255 - (255 - each) * strength) for each in bytes.fromhex(colour[1:]))
    return "#" + bytes(channels).hex()
