"""Turning another library's failure into an error that says what failed, and holds no secret."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sqltree.errors import InputError, ResourceError, SqltreeError
from sqltree.storage.credentials import redact_secrets

_LONGEST_MESSAGE = 500
# ADBC puts sqltree's whole statement before PostgreSQL's reason.
_STATEMENT = re.compile(r"\A\w+: \[libpq\] Failed to execute query '.*?': ERROR: +", re.DOTALL)
# As DuckDB reports it, during a query and while it calls Python.
_CTRL_C = re.compile(r"\AQuery interrupted\Z|failed: KeyboardInterrupt:")
_ADVICE = {
    r"ACCESS_DENIED|AccessDenied|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|403 Forbidden|ExpiredToken"
    r"|PERMISSION_DENIED|UNAUTHENTICATED|AuthenticationFailed|AuthorizationFailure": (
        "the store refused the credentials, so check them and what they are allowed"
    ),
    r"NETWORK_CONNECTION|UNAVAILABLE|Fail to get a new connection|error sending request": (
        "the store could not be reached, so check the network and endpoint_url"
    ),
}


def reading(what: str) -> AbstractContextManager[None]:
    """Name `what` in any failure. All are caught, since a stream can run any library's code."""
    return _translate_errors(f"read {what}")


def writing(what: str) -> AbstractContextManager[None]:
    return _translate_errors(f"write {what}")


@contextmanager
def _translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (SqltreeError, Warning):
        raise
    except MemoryError as error:
        raise ResourceError(f"there is too little memory to {action}") from error
    except Exception as error:
        if _CTRL_C.search(str(error)):
            raise KeyboardInterrupt from None
        text = redact_secrets(_STATEMENT.sub("", str(error)))
        cause = text.split("\n\n")[0].strip()  # what follows is advice about other APIs
        for pattern, advice in _ADVICE.items():
            if re.search(pattern, text):
                cause = f"{advice} ({cause[:_LONGEST_MESSAGE]})"
                break
        chained = None if _holds_secret(error) else error
        raise InputError(f"cannot {action}: {cause}") from chained


def _holds_secret(error: BaseException) -> bool:
    """Whether a traceback, which prints what led to an error too, would show one."""
    earlier = error.__cause__ or error.__context__
    return redact_secrets(str(error)) != str(error) or (
        earlier is not None and _holds_secret(earlier)
    )


def summarize_error(error: BaseException) -> str:
    """The first paragraph of an engine's error. The rest is its own advice, and the query."""
    return " ".join(redact_secrets(str(error)).split("\n\n")[0].split())[:_LONGEST_MESSAGE]
