"""What pictures and plots share in their use of Matplotlib, which is an optional extra."""

import io
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from treecomp.support.errors import import_extra

import_extra("matplotlib", "plot")

import matplotlib  # noqa: E402
import matplotlib.figure  # noqa: E402
from matplotlib import font_manager  # noqa: E402


class Figure(matplotlib.figure.Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows the figure even if pyplot was never imported."""
        return image(self, "png")


def image(figure: matplotlib.figure.Figure, kind: str) -> bytes:
    """With no date or random name in it, so that the same input gives the same bytes."""
    content = io.BytesIO()
    metadata = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}[kind]
    with matplotlib.rc_context({"svg.hashsalt": "treecomp"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # `lettering` has said it once for all
        figure.savefig(content, format=kind, dpi=figure.dpi, metadata=metadata)
    return content.getvalue()


def lettering(texts: Iterable[str]) -> dict[str, Any]:
    """Text settings that keep names as they are, in installed fonts that have their letters."""
    families = ["DejaVu Sans"]
    lacking = {ord(letter) for text in texts for letter in text if not letter.isascii()}
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name),
        key=lambda font: (font.name != families[0], "Sans" not in font.name, font.name, font.fname),
    )
    for font in fonts:
        if lacking and font.style == "normal" and font.weight == 400:
            with suppress(OSError, RuntimeError):  # the font is gone, or cannot be read
                if found := lacking & font_manager.get_font(font.fname).get_charmap().keys():
                    families.append(font.name)
                    lacking -= found
    if lacking:
        letters = "".join(map(chr, sorted(lacking)[:10]))
        warnings.warn(f"no installed font has the letters {letters}; install one", stacklevel=2)
    return {"fontfamily": list(dict.fromkeys(families)), "parse_math": False, "usetex": False}
