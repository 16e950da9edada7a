import errno
import os

import pytest

from sqltree.errors import InputError, ResourceError
from sqltree.storage.atomic import atomic_path


def test_the_file_appears_whole_with_normal_permissions(tmp_path):
    (tmp_path / "ordinary").touch()
    with atomic_path(tmp_path / "out") as temporary:
        temporary.write_text("new")
        assert not (tmp_path / "out").exists()
    assert (tmp_path / "out").read_text() == "new"
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    assert not temporary.exists()


@pytest.mark.parametrize(
    ("failure", "reported"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), ResourceError),
        (FileNotFoundError(errno.ENOENT, "an input is gone"), FileNotFoundError),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure, reported):
    (tmp_path / "out").write_text("old")
    with pytest.raises(reported), atomic_path(tmp_path / "out") as temporary:
        temporary.write_text("half")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with atomic_path(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "real").read_text() == "new"


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/out", "no directory"), (".", "a directory"), ("pipe", "pipe"), ("x" * 300, "long")],
)
def test_an_impossible_destination_is_refused_before_any_work(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message), atomic_path(tmp_path / name):
        pytest.fail("the work began")
