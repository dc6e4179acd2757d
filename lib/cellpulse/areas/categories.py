"""Which activities a point of interest (POI) serves. A set of activities is a bit mask."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from importlib.resources import files
from operator import or_

import tomli

from cellpulse.errors import InputError
from cellpulse.ingest.columns import fold

# The paper's Table 1.
ACTIVITIES = (
    *("eating", "shopping", "health", "entertainment", "education"),
    *("transport", "outdoor", "sport", "working", "residential"),
)
_IGNORED, _ANY = "ignored", "*"


@dataclass(frozen=True)
class Categories:
    # By OSM key, then value.
    masks: dict[str, dict[str, int]]

    def of_tags(self, tags: Iterable[tuple[str, str]]) -> int:
        mask = 0
        for key, text in tags:
            if values := self.masks.get(key):
                for value in text.split(";"):
                    mask |= values.get(value.strip(), values.get(_ANY, 0))
        return mask

    def of_text(self, category: str) -> int:
        """For an activity's name, `key=value`, or a value or key alone; several are separated by semicolons."""
        mask = 0
        for part in category.casefold().split(";"):
            key, equals, value = part.partition("=")
            if equals:
                mask |= self.of_tags([(key.strip(), value)])
            elif fold(part) in ACTIVITIES:
                mask |= 1 << ACTIVITIES.index(fold(part))
            else:
                named = [
                    m for values in self.masks.values() for name, m in values.items() if fold(name) == fold(part) != ""
                ]
                mask |= reduce(or_, named, 0) or self.masks.get(part.strip(), {}).get(_ANY, 0)
        return mask


def read_categories(content: bytes | None = None, name: str = "") -> Categories:
    """From the text of a categories file, or the package's own."""
    content = files(__package__).joinpath("categories.toml").read_bytes() if content is None else content
    try:
        sections = tomli.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{name} is not valid TOML in UTF-8: {error}.") from None
    masks: dict[str, dict[str, int]] = {}
    for activity, keys in sections.items():
        if activity not in (*ACTIVITIES, _IGNORED) or not isinstance(keys, dict):
            raise InputError(f"{name} has {activity!r}. Its sections must be {', '.join(ACTIVITIES)} or {_IGNORED}.")
        bit = 1 << ACTIVITIES.index(activity) if activity in ACTIVITIES else 0
        for key, values in keys.items():
            own = masks.setdefault(key, {})
            for value in map(str, values if isinstance(values, list) else [values]):
                own[value] = own.get(value, 0) | bit
    if not masks:
        raise InputError(f"{name} lists no tags.")
    return Categories(masks)
