"""Which differences between two typed words do not matter."""

import unicodedata

from treecomp.features import LONGEST_CODE

_NO_BREAK_SPACES = dict.fromkeys((0xA0, 0x202F), " ")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def tidied(text: str) -> str:
    """The text without the differences that cannot be seen."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_NO_BREAK_SPACES)
    return text.strip()


def narrowed(text: str) -> str:
    """The text with full-width letters, digits and signs as their ASCII forms."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def folded(text: str) -> str:
    return narrowed(tidied(text)).casefold()


def word_key(word: str) -> str:
    """What all the spellings of one tidied category have in common."""
    return narrowed(word) if len(word) <= LONGEST_CODE else narrowed(word).casefold()
