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
