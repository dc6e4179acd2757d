"""Values that can be read in more than one way, such as 03/04/2024, and how a file settles them.

Each value casts a vote: a bit for every reading that it fits. The votes of a file are counted, and the
reading that fits them all wins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from cellpulse.errors import InputError

# A few corrupt values may contradict the reading of a large file; they are then unreadable values.
_MIN_AGREEMENT = 0.99


@dataclass(frozen=True)
class Doubt:
    setting: str
    readings: tuple[str, ...]
    question: str

    def fitting(self, votes: Mapping[int, int]) -> set[str]:
        """The readings that the votes allow: none if they contradict each other."""
        support = {
            reading: sum(count for vote, count in votes.items() if vote >> bit & 1)
            for bit, reading in enumerate(self.readings)
        }
        best = max(support.values())
        if best < _MIN_AGREEMENT * sum(votes.values()):
            return set()
        return {reading for reading, count in support.items() if count == best}

    def unsettled(self, file: str, section: str, example: str, allowed: set[str]) -> InputError:
        choices = " or ".join(f"{section}.{self.setting}='{r}'" for r in self.readings if r in allowed or not allowed)
        trouble = "the data does not tell" if allowed else "the rows disagree on"
        return InputError(f"In {file}, {trouble} {self.question}, as in {example!r}. Use --set {choices}.")


DATE_ORDER = Doubt("date_order", ("day_first", "month_first", "year_first"), "which is the day and which the month")
DECIMAL_MARK = Doubt("decimal_mark", (".", ","), "whether a mark in a number is decimal or for thousands")
CLOCK_DIGITS = Doubt("clock_digits", ("HHmmss", "HHmm", "HH"), "which digits of the clock time are the hour")
DOUBTS = (DATE_ORDER, DECIMAL_MARK, CLOCK_DIGITS)


def vote(readings: Sequence[pl.Series]) -> pl.Series:
    """Each value's vote, given what it is under each reading. Where several fit and agree, it abstains with 0."""
    table = pl.DataFrame({str(bit): reading for bit, reading in enumerate(readings)})
    fits = [pl.col(name).is_not_null().cast(pl.UInt8) for name in table.columns]
    agree = (pl.sum_horizontal(fits) > 1) & (pl.min_horizontal(pl.all()) == pl.max_horizontal(pl.all()))
    bits = pl.sum_horizontal(fit * 2**bit for bit, fit in enumerate(fits))
    return table.select(pl.when(agree).then(0).otherwise(bits).cast(pl.UInt8)).to_series()
