"""Saving and loading model files, on a disk or in an object store."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqltree.errors import InputError, PathNotFoundError
from sqltree.model import format as model_format
from sqltree.model.model import Model
from sqltree.storage.atomic import atomic_path
from sqltree.storage.credentials import shown
from sqltree.storage.file_kinds import FileKind
from sqltree.storage.locations import Location, scheme_of


def save_model(model: Model, path: Location) -> None:
    content = model_format.dumps(model).encode()
    with atomic_path(path, kind=FileKind.MODEL) as temporary:
        temporary.write_bytes(content)


def load_model(path: Location) -> Model:
    name = repr(shown(path))
    try:
        opened = _download(path) if scheme_of(path) else Path(path).expanduser().open("rb")
        with opened as file, io.TextIOWrapper(file, "utf-8-sig") as text:
            return model_format.read(text, name)
    except FileNotFoundError:
        raise PathNotFoundError(f"there is no model file {name}") from None
    except OSError as error:
        raise InputError(f"cannot read model file {name}: {error.strerror}") from None


@contextmanager
def local_copy(given: Any) -> Iterator[Any]:
    """For a URL, the path of a temporary copy of that model file. Anything else as it is."""
    if not scheme_of(given):
        yield given
        return
    with TemporaryDirectory(prefix="sqltree-") as directory:
        path = Path(directory, Path(given).name)
        with _download(given) as remote, path.open("wb") as local:
            shutil.copyfileobj(remote, local)
        yield path


@contextmanager
def _download(url: Location) -> Iterator[Any]:
    """Open a model file by its URL."""
    # These import pyarrow, which a program that scores records has no other use for.
    from sqltree.storage.filesystem import locate
    from sqltree.storage.library_errors import reading

    with reading(f"model file {shown(url)!r}"):
        file = locate(url)
        if not file.exists():
            raise PathNotFoundError(f"there is no model file {shown(url)!r}")
        with file.open_stream() as stream:
            yield stream
