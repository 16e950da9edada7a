"""`sqltree.source`, and keeping secrets out of messages. Nothing here opens a connection."""

from datetime import UTC, date, datetime

import pytest

import sqltree
from sqltree import InputError, source
from sqltree.sources import open_source
from sqltree.storage import object_stores
from sqltree.storage.credentials import redact_secrets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a location"),
        ({"table": "t"}, "needs a location"),
        ({"location": "a.db", "table": "t", "query": "SELECT 1"}, "not both"),
        ({"query": " "}, "query must be the text"),
        ({"location": "a.db", "table": "t", "version": 1}, "version is for a Delta or Iceberg"),
        ({"location": "a", "version": -1}, "version must be"),
        ({"location": "a", "version": 1.5}, "version must be"),
        ({"location": "a", "storage_options": "key=hunter2"}, "must be a dict; got a str$"),
        ({"location": "a", "storage_options": {"AWS_REGIN": "x"}}, "did you mean 'region'"),
    ],
)
def test_mistakes_are_refused_at_once(arguments, message):
    with pytest.raises(InputError, match=message):
        source(**arguments)


def test_a_version_as_text_is_a_number_a_time_or_a_name():
    midnight = datetime(2024, 1, 31, tzinfo=UTC)
    given = ["20240131", "2024-01-31", date(2024, 1, 31), "2024-01-31T01:00+01:00", "main"]
    expected = [20240131, midnight, midnight, midnight, "main"]
    assert [source("a", version=each).version for each in given] == expected


def test_a_version_of_plain_files_is_refused(tmp_path):
    with pytest.raises(InputError, match="is neither"):
        open_source(source(tmp_path, version=1))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgres://me:hun@ter2/hunter2@127.0.0.1/db",
        "postgresql://127.0.0.1/db?sslmode=disable&password=hunter2",
        "jdbc:postgresql://127.0.0.1/db?password=hunter2",
        "host=127.0.0.1 password='hunter2 x'",
        "mysql://me:hunter2@127.0.0.1/db",
        "https://127.0.0.1/a.parquet?X-Amz-Signature=hunter2",
        "s3://key:hunter2@bucket/a.parquet",
        "abfs://container/a.parquet?sv=1&sig=hunter2",
    ],
)
def test_a_secret_in_a_url_is_in_no_message(url):
    tree = sqltree.DecisionTreeClassifier().fit([[1], [2]], [0, 1])
    assert "hunter2" not in repr(source(url, table="t", storage_options={"password": "hunter2"}))
    calls = [tree.save, sqltree.load, lambda url: tree.predict_to([[1]], url)]
    for call in calls[url.startswith("host") :]:  # which is a file's name, to `save`
        with pytest.raises(InputError) as caught:
            call(url)
        assert "hunter2" not in str(caught.value)


def test_a_secret_that_a_server_repeats_is_masked(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a+b/c=")
    source("a", storage_options={"azure_storage_account_key": "hunter4", "region": "north"})
    assert (
        redact_secrets("<Key>hunter4</Key> token:a+b/c= north") == "<Key>***</Key> token:*** north"
    )


def test_azures_account_comes_from_the_url_and_given_credentials_hide_the_environments(monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "other")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "key")
    bucket = "lake@bank.dfs.core.windows.net"
    assert object_stores.resolve_options("az", "lake", {}) == {
        "account_name": "other",
        "account_key": "key",
    }
    settled = object_stores.resolve_options("abfss", bucket, {"sas_token": "sas"})
    assert settled == {
        "account_name": "bank",
        "sas_token": "sas",
        "endpoint_url": "https://bank.blob.core.windows.net",
    }
