"""Phrases that messages of every part share."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(cell: object) -> str:
    """A cell or name as a message shows it: short, and with no control characters."""
    text = str(cell)
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:60])
    return f'"{shown}{"…" if len(text) > 60 else ""}"'


def amount(rows: float) -> str:
    """A count of rows, or a sum of weights."""
    return f"{round(rows):,}" if rows >= 1000 or rows.is_integer() else f"{rows:.4g}"
