"""What went wrong with a request to a colony, in words that stay the same from try to try."""

import ssl
from http import HTTPStatus

from gryvia.runtime.kube import ApiError, UnreachableError

UNREADABLE = (ValueError, KeyError, TypeError, AttributeError)
"""What reading an answer raises when that is not a Kubernetes API server's."""


def cause_of(error: Exception) -> str:
    """What follows "The colony X"."""
    if not isinstance(error, ApiError):
        return "gives an answer that this version of Gryvia cannot read"
    if _is_untrusted(error):
        return "has a certificate that its kubeconfig does not trust"
    if isinstance(error, UnreachableError):
        return "cannot be reached"
    if error.status == HTTPStatus.UNAUTHORIZED:
        return "does not accept the token in its kubeconfig"
    verb = "is failing" if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR else "refuses a request"
    return f"{verb}: {error.message.rstrip('.')}"


def needs_mending(error: Exception) -> bool:
    """Whether it will not pass by itself."""
    passing = isinstance(error, ApiError) and error.status not in (401, 403, 404)
    return not passing or _is_untrusted(error)


def _is_untrusted(error: Exception) -> bool:
    return isinstance(error.__cause__, ssl.CertificateError)
