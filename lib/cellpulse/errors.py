"""Mistakes that a user can mend. The command line prints their message and no trace."""


class CellpulseError(Exception):
    """The base of every error whose message is meant for the user."""


class SettingsError(CellpulseError):
    """A setting is unknown, invalid or missing."""


class InputError(CellpulseError):
    """An input file is missing, unreadable or ambiguous."""


class WorkspaceError(CellpulseError):
    """The workspace does not hold what the step needs, or cannot take what it is given."""


class NoDataError(WorkspaceError):
    """The store holds nothing that this step can analyse; `run` skips the step."""


class QualityError(CellpulseError):
    """The data looks incomplete."""


class SetupError(CellpulseError):
    """The machine cannot run Spark."""
