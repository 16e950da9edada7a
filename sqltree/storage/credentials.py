"""The names in `storage_options`, and keeping their secrets out of every message."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from sqltree.errors import InputError, suggest
from sqltree.masking import MASK, find_secrets, mask_secrets

GOOGLE_KEY_ADVICE = "name the file of a service account's key in GOOGLE_APPLICATION_CREDENTIALS"

# Each option, and what fsspec, Polars, deltalake, pyiceberg and pyarrow call it, less a prefix.
_SPELLINGS = {
    "endpoint_url": ("endpoint", "endpoint_override", "service_host"),
    "region": ("region_name", "default_region"),
    "anonymous": ("anon", "skip_signature"),
    "access_key_id": ("key", "access_key"),
    "secret_access_key": ("secret", "secret_key"),
    "token": ("session_token", "access_token", "bearer_token", "oauth2_token"),
    "role_arn": (),
    "account_name": (),
    "account_key": (),
    "sas_token": ("sas_key",),
    "tenant_id": (),
    "client_id": (),
    "client_secret": (),
    "user": ("username",),
    "password": (),
}
_NAMES = {other: name for name, others in _SPELLINGS.items() for other in (name, *others)}
_PREFIX = re.compile(
    r"(?:(?P<s3>aws_s3|aws|s3)|(?P<gcs>google|gcs)|(?P<azure>azure_storage|azure|adls))_"
)
# Every store has these, so one that is spelt for a store must not reach another.
_SHARED = ("endpoint_url", "anonymous", "token")
# deltalake needs these to write, or for plain HTTP, so they come with the options that users have.
_IGNORED = ("allow_http", "allow_unsafe_rename", "conditional_put", "locking_provider")
_SECRET_OPTIONS = (
    "access_key_id",
    "secret_access_key",
    "token",
    "account_key",
    "sas_token",
    "client_secret",
    "password",
)
_SECRET_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_CLIENT_SECRET",
    "PGPASSWORD",
)
# A database quotes a long query in part, and may cut a secret off from what shows it to be one.
_EXCERPT = re.compile(r"\nLINE \d+: .*\.\.\..*(\n *\^)?")

_known_secrets: set[str] = set()
"""Every secret that this process was given. A server may repeat one in an error."""


def parse_options(given: object, *, strict: bool = True) -> dict[str, str]:
    """The options under their own names, as text. Unless `strict`, unknown ones are dropped.

    A name that several stores share keeps the store that it was spelt for, as in "s3.token".
    """
    options: dict[str, str] = {}
    for key, value in _flatten(given):
        name = _option_name(key, strict)
        if name is None or value is None:
            continue
        if not isinstance(value, str | int | os.PathLike):
            problem = f"storage option {key!r} must be text; got a {type(value).__name__}"
            raise InputError(f"{problem}; {GOOGLE_KEY_ADVICE}" if "token" in name else problem)
        if strict and options.get(name, str(value)) != str(value):
            raise InputError(f"storage option {key!r} gives {name} a second value; give only one")
        options[name] = str(value)
        if name.rpartition(".")[2] in _SECRET_OPTIONS:
            _known_secrets.add(str(value))
    return options


def _flatten(given: object) -> Iterator[tuple[str, object]]:
    """The options, with those that s3fs keeps in the nested dict `client_kwargs`."""
    if not isinstance(given, Mapping):
        raise InputError(f"storage_options must be a dict; got a {type(given).__name__}")
    for key, value in given.items():
        if key == "client_kwargs":
            yield from _flatten(value)
        else:
            yield str(key), value


def _option_name(key: str, strict: bool) -> str | None:
    """sqltree's name for an option, or None if the option is to be dropped."""
    spelling = re.sub(r"[.-]", "_", key.lower())
    store = None
    if prefix := _PREFIX.match(spelling):
        store = prefix.lastgroup
        spelling = spelling[prefix.end() :]
    if spelling not in _NAMES:
        if strict and spelling not in _IGNORED:
            raise InputError(
                f"storage option {key!r} is not known; {suggest(spelling, _SPELLINGS)}"
            )
        return None
    if (store, spelling) == ("azure", "access_key"):
        return "account_key"
    name = _NAMES[spelling]
    return f"{store}.{name}" if store and name in _SHARED else name


def shown(location: str | os.PathLike[str]) -> str:
    """A location without any password in it."""
    return mask_secrets(os.fspath(location))


def remember_password(text: str) -> None:
    """Have `redact_secrets` remove the secrets of a URL or a query, wherever they turn up."""
    for secret in find_secrets(text):
        # A driver that misreads the URL reports a piece of the password as the host or the port.
        _known_secrets.update([secret, unquote(secret), *re.split(r"[@/:?]", secret)])


def redact_secrets(message: str) -> str:
    """Another library's message without any secret that it may repeat."""
    message = mask_secrets(_EXCERPT.sub("", message))
    secrets = filter(None, {*_known_secrets, *map(os.environ.get, _SECRET_VARIABLES)})
    for secret in sorted(secrets, key=len, reverse=True):  # one may be a part of a longer one
        # Not inside a longer word or number, or a short password would garble words.
        message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, message)
    return message
