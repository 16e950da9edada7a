"""Files that reach an engine as a stream: reading Arrow IPC, and joining several files into one."""

from collections.abc import Callable, Collection, Iterator, Sequence

import pyarrow as pa

from sqltree.model.model import Model
from sqltree.sources.partitions import find_partitions, with_partitions, with_unstored
from sqltree.sources.schemas import (
    Declarations,
    files_lacking,
    find_respellings,
    readable_schema,
    rename_fields,
    unify,
)
from sqltree.sources.source import ArrowStream
from sqltree.sources.streams import stream_of
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading

_IPC_FILE_MAGIC = b"ARROW1"
_FILE_KEY = b"sqltree.file"


def concatenate(
    files: FileSet,
    open_file: Callable[[File], ArrowStream],
    wanted: Collection[str],
    model: Model | None = None,
) -> ArrowStream:
    """One stream of all the files, unified and partitioned by the rules for Parquet."""
    streams = [open_file(file) for file in files.files]
    spellings = find_respellings(stream.schema for stream in streams)
    schemas = [rename_fields(stream.schema, spellings) for stream in streams]
    partitions = find_partitions(files, schemas, wanted, model)
    described = list(zip(files.files, schemas, strict=True))
    stored = unify(described)

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for file, stream in zip(files.files, streams, strict=True):
            own = {spellings.get(name, name): name for name in stream.schema.names}
            present = [name for name in names if name in own]
            for batch in stream.batches([own[name] for name in present]):
                batch = batch.rename_columns(present) if spellings and present else batch
                whole = with_unstored(batch, names, file, partitions)
                yield whole.replace_schema_metadata({_FILE_KEY: f"'{file}'"})

    return ArrowStream(
        with_partitions(stored, partitions),
        files.description,
        read,
        files=files,
        lacking=files_lacking(stored.names, described),
        declared=Declarations.merge([stream.declared for stream in streams]),
    )


def file_of(batch: pa.RecordBatch) -> str:
    """The quoted name of the file that a batch of `concatenate` came from. Others have none."""
    return str((batch.schema.metadata or {}).get(_FILE_KEY, b"").decode())


def open_ipc(file: File) -> ArrowStream:
    """One file in Arrow's file format (Feather) or its stream format."""
    description = f"'{file}' as Arrow IPC"
    with reading(description), file.open() as stream:
        stored = _ipc_reader(stream).schema
    schema = readable_schema(stored, f"'{file}'")

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with file.open() as stream:
            reader = _ipc_reader(stream, [schema.get_field_index(name) for name in names])
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from reader

    return stream_of(stored, description, read)


def _ipc_reader(
    stream: pa.NativeFile, columns: list[int] | None = None
) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    is_file_format = stream.read(len(_IPC_FILE_MAGIC)) == _IPC_FILE_MAGIC
    stream.seek(0)
    open_reader = pa.ipc.open_file if is_file_format else pa.ipc.open_stream
    return open_reader(stream, options=pa.ipc.IpcReadOptions(included_fields=columns))
