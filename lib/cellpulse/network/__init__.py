"""Masts and their geometry, and the mast that a cell id means on a given date."""
