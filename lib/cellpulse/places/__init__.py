"""Homes, workplaces and other frequent places."""
