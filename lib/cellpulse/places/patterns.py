"""Weekly patterns: which hours are office hours and night, and what a cluster's shape says that it is."""

from dataclasses import dataclass

import numpy as np

from cellpulse.clock import WEEK_HOURS, Calendar, within_hours
from cellpulse.kernels import Array
from cellpulse.places.found import HOME, OTHER, WORK
from cellpulse.settings import PlacesSettings

# A cluster within this share of the most typical one has the same name.
_NEARLY = 0.8
# The share of night use that makes a home, whatever the other clusters have.
_SURELY_HOME = 0.3


@dataclass(frozen=True)
class Week:
    """Masks over the week's 168 hours, from Monday 00:00. Both cover working days only, as weekends are for trips."""

    office: Array
    night: Array

    @classmethod
    def of(cls, calendar: Calendar, settings: PlacesSettings) -> "Week":
        day, hour = np.divmod(np.arange(WEEK_HOURS), 24)
        working = ~calendar.is_weekend(day)
        return cls(
            within_hours(hour, settings.office_hours) & working, within_hours(hour, settings.night_hours) & working
        )


def shapes(patterns: Array) -> Array:
    """Each pattern scaled to sum 1."""
    return patterns / patterns.sum(axis=1, keepdims=True)


def nearest_centre(patterns: Array, centres: Array) -> Array:
    # einsum adds in one order whatever the batch, which a BLAS product does not promise.
    closeness = np.einsum("ph,ch->pc", shapes(patterns), centres) - (centres**2).sum(axis=1) / 2
    return closeness.argmax(axis=1)


def name_clusters(centres: Array, week: Week) -> list[str]:
    """Work is used mostly in office hours; home, of the rest, most at night. Others follow the general rhythm."""
    office, night = centres[:, week.office].sum(axis=1), centres[:, week.night].sum(axis=1)
    work = (office > 0.5) & (office >= _NEARLY * office.max())
    home = (office <= 0.5) & (night > 0) & (night >= min(_NEARLY * night[office <= 0.5].max(initial=0), _SURELY_HOME))
    return np.where(work, WORK, np.where(home, HOME, OTHER)).tolist()
