"""What the stores' clients are given. They are replaced, so that no host is looked up."""

import os

import pyarrow.fs
import pytest

from sqltree import InputError, source
from sqltree.storage import object_stores
from sqltree.storage.filesystem import locate

AWS = {"key": "dummy-id", "secret": "dummy-secret", "region": "us-east-1"}


@pytest.fixture
def given(monkeypatch):
    """Gives the arguments of the filesystem that a URL and its options lead to."""

    def record(account_name=None, **arguments):
        return {"account_name": account_name, **arguments}

    for name in ("AzureFileSystem", "GcsFileSystem", "S3FileSystem"):
        monkeypatch.setattr(pyarrow.fs, name, record)
    monkeypatch.delattr(pyarrow.fs, "resolve_s3_region")
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_"))]:
        monkeypatch.delenv(name)
    yield lambda url, **options: locate(source(url, storage_options=options)).filesystem
    object_stores._cached.cache_clear()


def azure_url(arguments, service):
    """As `azurefs.h` says that Arrow puts it together."""
    account = arguments["account_name"]
    authority = arguments.get(f"{service}_storage_authority", f".{service}.core.windows.net")
    address = account + authority if authority.startswith(".") else f"{authority}/{account}"
    return f"{arguments.get(f'{service}_storage_scheme', 'https')}://{address}"


@pytest.mark.parametrize(
    "host",
    [
        "bank.{}.core.windows.net",
        "bank.{}.core.usgovcloudapi.net",
        "bank.{}.core.chinacloudapi.cn",
        "bank.z7.{}.storage.azure.net",
        "onelake.{}.fabric.microsoft.com",
    ],
)
@pytest.mark.parametrize("spelt", ["dfs", "blob"])
def test_azures_host_is_honoured(given, host, spelt):
    by_url = given(f"abfss://lake@{host.format(spelt)}/a.parquet", sas_token="sig=dummy")
    account, endpoint = host.partition(".")[0], f"https://{host.format(spelt)}/"
    by_options = given("az://lake/a.parquet", account_name=account, endpoint_url=endpoint)
    for service in ("blob", "dfs"):
        expected = f"https://{host.format(service)}"
        assert azure_url(by_url, service) == azure_url(by_options, service) == expected


@pytest.mark.parametrize("path", ["", "/bank", "/bank/"])
def test_an_emulator_has_the_account_in_its_path(given, path):
    url, endpoint = "abfs://lake@bank.dfs.core.windows.net/a", "http://127.0.0.1:10000"
    assert azure_url(given(url, endpoint_url=endpoint + path), "blob") == f"{endpoint}/bank"


def test_azures_key_in_polars_spelling(given):
    assert given("az://lake@bank/a", access_key="dummy-key")["account_key"] == "dummy-key"


def test_gcsfs_tokens_are_translated(given):
    for word, is_anonymous in [("anon", True), ("google_default", False)]:
        arguments = given("gs://lake/a", token=word)
        assert (arguments["anonymous"], arguments.get("access_token")) == (is_anonymous, None)
    assert given("gs://lake/a", token="ya29.a0-dummy_1")["access_token"] == "ya29.a0-dummy_1"


@pytest.mark.parametrize(
    "token",
    [
        {"type": "service_account", "private_key": "hunter2"},
        '{"type": "service_account", "private_key": "hunter2"}',
        "hunter2.json",
        "/run/keys/hunter2",
        object(),
        "cloud",
        "browser",
    ],
)
def test_a_google_key_is_not_sent_as_a_token(given, token):
    with pytest.raises(InputError, match="GOOGLE_APPLICATION_CREDENTIALS") as caught:
        given("gs://lake/a", token=token)
    assert "hunter2" not in str(caught.value)


def test_googles_endpoint_keeps_its_path(given):
    arguments = given("gs://lake/a", endpoint_url="http://127.0.0.1:4443/proxy/")
    assert (arguments["scheme"], arguments["endpoint_override"]) == ("http", "127.0.0.1:4443/proxy")


def test_one_stores_token_and_endpoint_do_not_reach_another(given):
    aws = AWS | {"aws_session_token": "dummy-aws", "aws_endpoint_url": "http://127.0.0.1:9000"}
    both = aws | {"gcs.oauth2.token": "dummy-google"}
    assert given("s3://lake/a", **both)["session_token"] == "dummy-aws"
    assert given("gs://lake/a", **both)["access_token"] == "dummy-google"
    for url in ("gs://lake/a", "az://lake@bank/a"):
        assert given(url, **aws) == given(url, **AWS, token="dummy-aws") == given(url)


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("az://lake@bank/a", {"bearer_token": "dummy-token"}, "nor by a bearer token"),
        ("az://lake@bank/a", {"anon": True}, "neither anonymously"),
        ("abfss://bank.dfs.core.windows.net/lake/a", {"account_name": "bank"}, "CONTAINER@"),
        ("s3://other@lake/a", AWS, "which has no @"),
        ("gs://lake/a", {"anon": "ture"}, "must be true or false"),
        ("s3://lake/a", AWS | {"aws_region": "eu-west-1"}, "a second value"),
    ],
)
def test_what_cannot_be_honoured_is_refused(given, url, options, message):
    with pytest.raises(InputError, match=message):
        given(url, **options)
