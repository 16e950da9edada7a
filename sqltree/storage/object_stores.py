"""Connecting to S3, Google Cloud Storage and Azure, through pyarrow's filesystems.

What `storage_options` leaves out is found by each store's own chain of credentials. Retries are
the libraries' own, too.
"""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeAlias

import pyarrow.fs

from sqltree.errors import InputError
from sqltree.storage.credentials import GOOGLE_KEY_ADVICE

Options: TypeAlias = Mapping[str, str]

STORES = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gcs",
    "gcs": "gcs",
    "abfs": "azure",
    "abfss": "azure",
    "az": "azure",
}
"""The store behind each scheme of a URL."""

# The variables that pyarrow does not read by itself, in the order in which they count.
_VARIABLES: dict[str, dict[str, tuple[str, ...]]] = {
    "s3": {"endpoint_url": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")},
    "gcs": {},
    "azure": {
        "account_name": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
        "account_key": ("AZURE_STORAGE_ACCOUNT_KEY",),
        "sas_token": ("AZURE_STORAGE_SAS_TOKEN",),
    },
}
_VARIABLE_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_")
_AZURE_CREDENTIALS = ("account_key", "sas_token", "tenant_id", "client_id", "client_secret")
_BOOLEANS = {
    **dict.fromkeys(("true", "1", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "0", "no", "n", "off"), False),
}
_GCS_RETRY_TIME = timedelta(seconds=20)  # the default is a quarter of an hour
_S3_TIMEOUT_SECONDS = 15  # the default of 3 is too little for a busy network


def connect(scheme: str, bucket: str, options: Options) -> pyarrow.fs.FileSystem:
    """The filesystem of a bucket, which on Azure may be written `container@account.host`."""
    environment = tuple(
        item for item in os.environ.items() if item[0].startswith(_VARIABLE_PREFIXES)
    )
    settled = resolve_options(scheme, bucket, options)
    return _cached(STORES[scheme], bucket, tuple(settled.items()), (os.getpid(), environment))


def resolve_options(scheme: str, bucket: str, given: Options) -> dict[str, str]:
    """The options that are for this store, with what the environment and the URL add."""
    store = STORES[scheme]
    # A name such as "s3.token" is for one store only, and then replaces the plain name.
    options = {name: value for name, value in given.items() if "." not in name}
    if store != "s3" and "secret_access_key" in options:
        options.pop("token", None)  # it belongs with those keys, which only S3 takes
    for name, value in given.items():
        if name.startswith(f"{store}."):
            options[name.partition(".")[2]] = value
    if store == "azure" and "access_key_id" in options and "secret_access_key" not in options:
        options.setdefault("account_key", options.pop("access_key_id"))  # Polars' `access_key`
    has_credentials = not options.keys().isdisjoint(_AZURE_CREDENTIALS)
    for name, variables in _VARIABLES[store].items():
        found = next(filter(None, map(os.environ.get, variables)), None)
        if found and not (has_credentials and name in _AZURE_CREDENTIALS):
            options.setdefault(name, found)
    if "endpoint_url" in options and "://" not in options["endpoint_url"]:
        options["endpoint_url"] = f"https://{options['endpoint_url']}"
    if store == "azure":
        options |= _azure_address(bucket, options)
    elif "@" in bucket:
        raise InputError(
            f"a {scheme}:// URL starts with its bucket, which has no @; give any credentials in "
            "storage_options (--storage-option), or in the environment"
        )
    if store == "gcs" and "token" in options:
        options |= _read_gcs_token(options.pop("token"))
    return options


def is_anonymous(options: Options) -> bool:
    value = options.get("anonymous", "false").lower()
    if value not in _BOOLEANS:
        raise InputError(f"storage option 'anonymous' must be true or false; got {value!r}")
    return _BOOLEANS[value]


def _read_gcs_token(token: str) -> Options:
    """To gcsfs a token may also be a way to log in, or a key, and neither is to be sent."""
    if token == "anon":
        return {"anonymous": "true"}
    if token == "google_default":
        return {}
    is_key = token.lower().endswith(".json") or not re.fullmatch(r"[\w.-]+", token)
    if is_key or token in ("cache", "cloud", "browser") or os.access(token, os.F_OK):
        raise InputError(
            "for Google, storage option 'token' is an access token, 'anon' or 'google_default'; "
            f"{GOOGLE_KEY_ADVICE}, or give no token to use gcloud's login or the machine's account"
        )
    return {"token": token}


def _azure_address(bucket: str, options: Options) -> Options:
    """The account, and the URL of its blobs if a host or an endpoint is given."""
    container, _, host = bucket.partition("@")
    account = host.partition(".")[0] or options.get("account_name")
    if not account or (not host and "." in container):
        raise InputError(
            f"'{bucket}' is not a container with its storage account: write "
            "abfs://CONTAINER@ACCOUNT.dfs.core.windows.net/, or abfs://CONTAINER/ with the option "
            "account_name"
        )
    from_host = f"https://{host}" if "." in host else ""
    endpoint = options.get("endpoint_url", from_host).rstrip("/")
    if not endpoint:
        return {"account_name": account}
    # An emulator has the account in its path, and a cloud has it in the host.
    if not (f"://{account}." in endpoint or endpoint.endswith(f"/{account}")):
        endpoint += f"/{account}"
    return {"account_name": account, "endpoint_url": endpoint.replace(".dfs.", ".blob.", 1)}


@lru_cache(maxsize=16)
def _cached(
    store: str, bucket: str, options: tuple[tuple[str, str], ...], _process: object
) -> pyarrow.fs.FileSystem:
    """A connection is slow to make, and serves for as long as the credentials are the same.

    `_process` is only part of the cache's key: the process's id and its variables. A forked
    process makes its own connection, or it would take replies from its parent's sockets.
    """
    return _CONNECTORS[store](bucket, dict(options))


def _connect_s3(bucket: str, options: Options) -> pyarrow.fs.FileSystem:
    if ("access_key_id" in options) != ("secret_access_key" in options):
        raise InputError("storage_options needs both access_key_id and secret_access_key, or none")
    region, endpoint = options.get("region"), options.get("endpoint_url")
    if not (region or endpoint):
        with suppress(OSError):  # the first request will say what is wrong
            region = pyarrow.fs.resolve_s3_region(bucket)
    return pyarrow.fs.S3FileSystem(
        access_key=options.get("access_key_id"),
        secret_key=options.get("secret_access_key"),
        session_token=options.get("token"),
        anonymous=is_anonymous(options),
        role_arn=options.get("role_arn"),
        region=region,
        endpoint_override=endpoint and endpoint.rstrip("/"),
        connect_timeout=5,
        request_timeout=_S3_TIMEOUT_SECONDS,
        background_writes=False,  # which would queue a whole file in memory
        allow_delayed_open=True,  # so that a small file is one request
    )


def _connect_gcs(_: str, options: Options) -> pyarrow.fs.FileSystem:
    arguments: dict[str, Any] = {}
    if token := options.get("token"):
        # pyarrow asks when the token expires, which the server knows better.
        expiry = datetime.now(UTC) + timedelta(days=365)
        arguments |= {"access_token": token, "credential_token_expiration": expiry}
    if endpoint := options.get("endpoint_url"):
        protocol, _, address = endpoint.rstrip("/").partition("://")
        arguments |= {"scheme": protocol, "endpoint_override": address}
    return pyarrow.fs.GcsFileSystem(
        anonymous=is_anonymous(options), retry_time_limit=_GCS_RETRY_TIME, **arguments
    )


def _connect_azure(_: str, options: Options) -> pyarrow.fs.FileSystem:
    if "token" in options or is_anonymous(options):
        raise InputError(
            "pyarrow reaches Azure neither anonymously nor by a bearer token; give account_key, "
            "sas_token or a service principal, or no credentials to use Azure's default chain"
        )
    account = options["account_name"]
    arguments = {name: options[name] for name in _AZURE_CREDENTIALS if name in options}
    if "sas_token" in arguments:
        arguments["sas_token"] = "?" + arguments["sas_token"].removeprefix("?")
    if endpoint := options.get("endpoint_url"):
        protocol, _, address = endpoint.partition("://")
        # pyarrow puts the account before an authority that starts with a dot, or else after it.
        if address.startswith(f"{account}."):
            authority = address.removeprefix(account)
        else:
            authority = address.removesuffix(f"/{account}")
        arguments |= {
            "blob_storage_scheme": protocol,
            "blob_storage_authority": authority,
            "dfs_storage_scheme": protocol,
            "dfs_storage_authority": authority.replace(".blob.", ".dfs.", 1),
        }
    return pyarrow.fs.AzureFileSystem(account, **arguments)


_CONNECTORS: dict[str, Callable[[str, Options], pyarrow.fs.FileSystem]] = {
    "s3": _connect_s3,
    "gcs": _connect_gcs,
    "azure": _connect_azure,
}
