"""What the client raises. Every message is written for the person who will read it."""

from collections.abc import Callable

from gryvia.kubeconfig.errors import ConfigError as ConfigError
from gryvia.kubeconfig.errors import GryviaError as GryviaError

Notify = Callable[[str], None]
"""Receives what is worth telling but is no failure, such as a detour around a bus that is down."""


class UnavailableError(GryviaError):
    """The API server or a service is down. A write may or may not have happened."""


class CredentialError(UnavailableError):
    """The bus does not accept the credential. It may have been revoked or replaced."""


class ForbiddenError(GryviaError):
    """The cluster does not know this user, or does not allow them this."""


class NotFoundError(GryviaError):
    """There is no such job, log, team or namespace."""


class ConflictError(GryviaError):
    """The name is taken, or the job is in no state for this."""


class InvalidError(GryviaError):
    """The request is wrong, and sending it again will not help."""


class UnreadableError(GryviaError):
    """A stored object does not fit this version's schema."""


class ExecError(GryviaError):
    """A command could not be started in a job's container."""


class TransferError(GryviaError):
    """A copy failed or was cut short. What was at its destination is unchanged."""


class JobDeletedError(NotFoundError):
    """An awaited job was deleted before it finished."""


class WaitTimeoutError(GryviaError, TimeoutError):
    """The time ran out. The job is not affected."""
