"""How a date or a time becomes a whole number, and how a cut on one is chosen and written."""

import datetime as dt
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treecomp.support.notation import MISSING_WORDS, Swaps, lowered, swapped

Counts = Literal["days", "seconds", "clock"]  # since 1970 in UTC, or seconds since midnight
Order = Literal["ymd", "dmy", "mdy"]

DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
_FIRST, _LAST = -719_162 * DAY, 2_932_897 * DAY - 1  # the years 1 to 9999
ISO_PATTERN = "([0-9]{4})-([0-9][0-9]?)-([0-9][0-9]?)(?:[T ](.+))?"
TIME_PATTERN = (
    "([0-9][0-9]?):([0-5][0-9])(?::([0-5][0-9])(?:[.][0-9]+)?)?(?: ?([AaPp])[Mm])?"
    "(?: ?(Z|([-+])([0-9][0-9])(?::?([0-5][0-9]))?))?"
)
_ISO, _TIME = re.compile(ISO_PATTERN), re.compile(TIME_PATTERN)


@dataclass(frozen=True)
class DateForm:
    """How a column writes its dates, beside the ISO form, which is always read."""

    counts: Counts = "days"
    order: Order = "ymd"
    separator: str = "-"  # one of "-/. "
    short_year: bool = False  # two digits, from 1969 to 2068
    twelve_hour: bool = False  # whether a time may end in AM or PM
    swaps: Swaps = ()  # for the names of months, and words such as "年"

    @cached_property
    def pattern(self) -> str:
        """The three fields and any time, as a regular expression that every engine reads alike."""
        year = "([0-9]{2})" if self.short_year else "([0-9]{4})"
        fields = (year if field == "y" else "([0-9][0-9]?)" for field in self.order)
        return f"[{self.separator}]".join(fields) + "(?:[T ](.+))?"

    def read(self, text: str) -> float | None:
        """NaN if the text says that there is no date, and None if it is none."""
        text = swapped(text, self.swaps)
        if lowered(text) in MISSING_WORDS:
            return math.nan
        if self.counts == "clock":
            return self.time(text)
        is_iso = _ISO.fullmatch(text)
        if not (found := is_iso or re.fullmatch(self.pattern, text)):
            return None
        fields = dict(zip("ymd" if is_iso else self.order, found.groups(), strict=False))
        year = int(fields["y"])
        if len(fields["y"]) == 2:
            year += 1900 if year >= 69 else 2000
        try:
            days = (dt.datetime(year, int(fields["m"]), int(fields["d"])) - _EPOCH).days
        except ValueError:
            return None
        time = self.time(found[4]) if found[4] else 0.0
        if time is None:
            return None
        return days + time // DAY if self.counts == "days" else days * DAY + time

    def time(self, text: str) -> float | None:
        """Seconds after midnight in UTC, without their fraction."""
        if not (found := _TIME.fullmatch(text)):
            return None
        hours, minutes, seconds, half, zone, sign, zone_hours, zone_minutes = found.groups("")
        hour = int(hours)
        if hour > 23 or (zone and self.counts == "clock"):
            return None
        if half:
            if not (self.twelve_hour and 1 <= hour <= 12):
                return None
            hour = hour % 12 + 12 * (half in "Pp")
        offset = int(sign + "1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
        return 60.0 * (60 * hour + int(minutes) - offset) + int(seconds or 0)

    def written(self, number: float) -> str:
        """The last date or time that is not above a number, in the ISO form that `read` takes."""
        seconds = math.floor(min(max(number, _FIRST), _LAST)) * self.unit
        lowest, highest = (0, DAY - 1) if self.counts == "clock" else (_FIRST, _LAST)
        text = str(_EPOCH + dt.timedelta(seconds=min(max(seconds, lowest), highest)))
        return {"days": text[:10], "seconds": text, "clock": text[11:]}[self.counts]

    @property
    def unit(self) -> int:
        return DAY if self.counts == "days" else 1

    def cuts(self, low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.float64]:
        """For each pair low < high, the roundest date in the middle half of low <= cut < high."""
        middle, slack = np.floor((low + high - 1) / 2), np.ceil((high - low - 1) / 4)
        moments = (middle.astype(np.int64) * self.unit).astype("M8[s]")
        cuts = middle.astype(np.float64)
        for unit in ("m", "h", "D", "M", "Y"):
            start = moments.astype(f"M8[{unit}]")
            for boundary in (start + np.timedelta64(1, unit), start):
                rounded = boundary.astype("M8[s]").astype(np.int64) // self.unit
                fits = (np.abs(rounded - middle) <= slack) & (low <= rounded) & (rounded < high)
                cuts = np.where(fits, rounded, cuts)
        return np.asarray(cuts)


def iso_text(value: object) -> str:
    """A typed cell as text. Python writes dates and times in ISO form, and NumPy can be made to."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
