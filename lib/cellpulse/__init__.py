"""Behaviour, commuting, land use and anomalies from call detail records. Notebooks start at `cellpulse.api`."""

__version__ = "0.1.0"
