"""Homes, workplaces and behaviour from call detail records. Notebooks start at `cellpulse.api`."""

__version__ = "0.1.0"
