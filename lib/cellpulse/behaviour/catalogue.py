"""The names of the 50 features, and what the analysis must know of them. docs/features.md defines each."""

WAYS = ("", "_in", "_out")


def _each_way(*patterns: str) -> tuple[str, ...]:
    return tuple(pattern.format(way) for pattern in patterns for way in WAYS)


COUNTS = (*_each_way("events{}", "contacts{}"), "mast_count", "active_days")
FAMILIES = {
    "volume": COUNTS,
    "position": ("x_mean_km", "y_mean_km", "x_std_km", "y_std_km"),
    "top masts": ("mast1_x_km", "mast1_y_km", "mast1_share", "mast2_x_km", "mast2_y_km", "mast2_share"),
    "duration": _each_way("duration{}_mean_s", "duration{}_std_s"),
    "distance": _each_way("distance{}_mean_km", "distance{}_std_km"),
    "direction": _each_way("direction{}_east", "direction{}_north", "direction{}_spread"),
    "movement": ("gyration_km", "hull_diameter_km", "path_length_km", "step_mean_km", "step_std_km"),
    "habit": ("mast_entropy_bits", "contact_entropy_bits", "night_share", "weekend_share", "gap_mean_h", "gap_std_h"),
}
FEATURES = tuple(name for names in FAMILIES.values() for name in names)
# Pairs of coordinates, which count from the centre of the network.
POINTS = (("x_mean_km", "y_mean_km"), ("mast1_x_km", "mast1_y_km"), ("mast2_x_km", "mast2_y_km"))
SIGNED = (*(name for point in POINTS for name in point), *_each_way("direction{}_east", "direction{}_north"))
# These grow in proportion to the analysed days.
CUMULATIVE = (*_each_way("events{}"), "active_days", "path_length_km")
_WORDS = {
    "events": "number of events",
    "contacts": "number of contacts",
    "mast_count": "number of masts",
    "x_mean_km": "easting",
    "y_mean_km": "northing",
    "x_std_km": "east-west range",
    "y_std_km": "north-south range",
    **{f"mast{n}_x_km": f"easting of mast {n}" for n in (1, 2)},
    **{f"mast{n}_y_km": f"northing of mast {n}" for n in (1, 2)},
    **{f"mast{n}_share": f"share at mast {n}" for n in (1, 2)},
    "duration_mean_s": "call duration",
    "duration_std_s": "spread of durations",
    "distance_mean_km": "call distance",
    "distance_std_km": "spread of call distances",
    "direction_east": "eastward calling",
    "direction_north": "northward calling",
    "direction_spread": "spread of directions",
    "gyration_km": "radius of gyration",
    "hull_diameter_km": "widest range",
    "path_length_km": "distance travelled",
    "step_mean_km": "step length",
    "step_std_km": "spread of steps",
    "mast_entropy_bits": "variety of masts",
    "contact_entropy_bits": "variety of contacts",
    "gap_mean_h": "time between events",
    "gap_std_h": "spread of time between",
}


def in_words(feature: str) -> str:
    """For readers who do not know the columns."""
    way = next((way for way in WAYS[1:] if f"{way}_" in f"{feature}_"), "")
    plain = feature.replace(way, "")
    return _WORDS.get(plain, plain.replace("_", " ")) + (f", {way[1:]}" if way else "")
