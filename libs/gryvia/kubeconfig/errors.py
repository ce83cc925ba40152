"""The errors that the client shares with the services."""


class GryviaError(Exception):
    """The base of every error that the client raises."""


class ConfigError(GryviaError):
    """No cluster could be chosen, or its settings or credentials are unusable."""
