"""The colours of classes and numbers, the same in pictures, plots and the report."""

from functools import cache, lru_cache

import numpy as np

# The first seven are Okabe and Ito's, which stay apart under the common colour blindnesses.
_CLASSES = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442",
    "#7b52ab", "#8c6d31", "#a3c14a", "#9e1f3d", "#1b3a6b", "#7fd1c7", "#777777",
)  # fmt: skip
INK, FAINT, LINE, WHITE = "#1f2933", "#5f6b76", "#a9b3bd", "#ffffff"
LOWERS, RAISES = _CLASSES[:2]  # a score; with two classes these are also theirs
_MOST_COLOURS = 256


def class_colour(index: int) -> str:
    return _CLASSES[index] if index < len(_CLASSES) else _palette()[index % _MOST_COLOURS]


@cache
def _palette() -> list[str]:
    """Each further colour is the one that looks least like any before it, or like the paper."""
    steps = np.arange(16, 256, 32)
    candidates = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    gaps, colours = np.full(len(candidates), np.inf), [WHITE, *_CLASSES]
    for place in range(_MOST_COLOURS):
        apart = candidates - list(bytes.fromhex(colours[place][1:]))
        gaps = np.minimum(gaps, apart**2 @ (3, 4, 2))  # the eye is keenest on green
        if place == len(colours) - 1:
            colours.append("#" + bytes(candidates[gaps.argmax()].tolist()).hex())
    return colours[1:]


@lru_cache(1024)
def tint(colour: str, strength: float) -> str:
    """From white at 0 to the colour itself at 1."""
    channels = (round(255 - (255 - each) * strength) for each in bytes.fromhex(colour[1:]))
    return "#" + bytes(channels).hex()
