"""The default method: separates places by time as well as space, and positions them by a radio model."""
