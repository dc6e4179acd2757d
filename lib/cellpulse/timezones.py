"""Time zone names."""

from difflib import get_close_matches
from functools import cache
from importlib.resources import files


@cache
def _zones() -> dict[str, str]:
    # From the tzdata package: the machine's own list holds `localtime`, and differs between machines.
    names = (files("tzdata") / "zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in names if name != "Factory"}


def canonical_zone(name: str) -> str:
    """The IANA name, whatever the letter case it was typed in."""
    zones, typed = _zones(), name.strip().lower().replace(" ", "_")
    if typed in zones:
        return zones[typed]
    cities = {key.rpartition("/")[2]: zone for key, zone in zones.items() if not key.startswith("etc/")}
    near = get_close_matches(typed.rpartition("/")[2], cities, n=1, cutoff=0.8)
    cure = f"Did you mean {cities[near[0]]}?" if near else "Use an IANA name, such as Asia/Shanghai or UTC."
    raise ValueError(f"unknown time zone {name!r}. {cure}")
