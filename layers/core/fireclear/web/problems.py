"""The one map from failures to HTTP statuses and RFC 9457 problem documents."""

from http import HTTPStatus

from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from fireclear.errors import (
    Busy,
    Conflict,
    FireclearError,
    Forbidden,
    NotFound,
    TooLarge,
    Unauthorized,
)
from fireclear.model.fields import Model
from fireclear.service.faults import Faults

CONTENT_TYPE = "application/problem+json"


class Problem(Model):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[dict[str, str]]  # `detail` fault by fault, as GraphQL clients also read it


_STATUSES = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    Busy: 503,
    FireclearError: 422,
    ConnectionError: 503,
    HTTPClientError: 503,
    TimeoutError: 503,
}
_PASSING = "Throttl", "ThroughputExceeded", "LimitExceeded", "Transaction"


def status(error: Exception) -> int:
    if isinstance(error, ClientError):
        code = error.response.get("Error", {}).get("Code", "")
        theirs = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500
        return 503 if theirs or any(word in code for word in _PASSING) else 500
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)


def problem(error: Exception) -> Problem:
    """Only our own errors are written for users. The text of any other is withheld."""
    code = status(error)
    if isinstance(error, FireclearError):
        detail = str(error)
    elif code == 503:
        detail = "AWS is busy or out of reach; try again"
    else:
        detail = "fireclear failed; its log has the cause"
    faults = error.faults if isinstance(error, Faults) else [detail]
    errors = [{"message": fault} for fault in faults]
    return Problem(title=HTTPStatus(code).phrase, status=code, detail=detail, errors=errors)
