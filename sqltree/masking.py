"""Recognising passwords and keys in text by their form, and hiding them.

Every error, warning, usage error and logged statement passes through `mask_secrets`.
"""

import logging
import re

MASK = "***"

# The names that a secret may follow, and the two forms that its value may have.
_PASSWORD = r"[\w.-]*(?:password|passwd|pwd|secret|secret_access_key)"
_CREDENTIAL = (
    rf"(?:{_PASSWORD}|[\w.-]*(?:token|signature|sig|credentials?|connection_string"
    r"|(?:access|account|api|private|sas|secret)[_-]?key(?:[_-]?id)?))"
)
_QUOTED = "|".join(
    [
        r"''[^']+''",  # inside a string of SQL
        r"\\'.*?\\'",  # inside a repr
        r"'(?:\\++.|''|[^'\\])*'",
        r'"(?:\\++.|[^"\\])*"',
        r"\{[^}]*\}",
    ]
)
_BARE = r"""[^&\s]*[^&\s'",):]"""  # less the punctuation of the message around it

# In each, group 1 leads up to the secret, which is group 2.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # scheme://user:secret@host, of which a Path keeps one slash. The secret may hold an @, a
        # slash or a space that nobody escaped; a space does not follow what could be a port.
        r"""(\w\w:/+[^:/\s\['"]*:)((?:(?!\d+\b)[^@\n]*+)?\S*)(?=@)""",
        # https://token@host
        r"(https?:/+)([^:/@\s]+)(?=@)",
        # name=secret, in a URL, a connection string, a flag or a call
        rf"(?<![\w./\\-])({_CREDENTIAL}(?:=(?!>)|\s*(?::=|=>)\s*))({_QUOTED}|{_BARE})",
        rf"(?<![\w./\\-])({_PASSWORD}\s+=\s*)({_QUOTED}|{_BARE})",
        # 'name': 'secret', in a dict or in JSON, and SQL's PASSWORD 'secret'
        rf"""(['"]{_CREDENTIAL}\\?['"]\s*:\s*)({_QUOTED})""",
        rf"\b((?:password|secret|key_id|session_token)\s+)({_QUOTED})",
        # an HTTP Authorization header
        r"\b(Bearer\s+)([\w.~+/=-]{8,})",
    )
]


def mask_secrets(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def find_secrets(text: str) -> list[str]:
    """What `mask_secrets` would hide, without any quotes around it."""
    return [match[2].strip("'\"") for pattern in _PATTERNS for match in pattern.finditer(text)]


def log_statement(sql: str) -> None:
    """Log SQL that is about to run, which may hold a user's query."""
    log = logging.getLogger("sqltree.sql")
    if log.isEnabledFor(logging.DEBUG):
        log.debug("%s", mask_secrets(sql), stacklevel=2)
