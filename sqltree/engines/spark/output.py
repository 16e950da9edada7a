"""Files that the executors write."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.sql import DataFrame, Observation, functions

from sqltree.engines.spark.session import SHARED_DISK, BorrowedSession
from sqltree.errors import InputError
from sqltree.storage.file_kinds import FileFormat
from sqltree.storage.renames import copy_permissions
from sqltree.storage.scratch import make_hidden_directory

_SETTINGS = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.files.maxRecordsPerFile": "0",
}
_OPTIONS: Mapping[FileFormat, Mapping[str, str]] = {
    FileFormat.PARQUET: {},
    # Spark's defaults would trim text, escape with backslashes, and drop microseconds.
    FileFormat.CSV: {
        "header": "true",
        "escape": '"',
        "multiLine": "true",
        "ignoreLeadingWhiteSpace": "false",
        "ignoreTrailingWhiteSpace": "false",
        "timeZone": "UTC",
        "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSxxx",
        "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
    },
}


def write_file(session: BorrowedSession, sql: str, names: Sequence[str], path: Path) -> None:
    """A query of one partition as one file. Spark itself can only write a directory."""
    with make_hidden_directory(beside=path) as scratch:
        parts = Path(scratch, "parts")
        write_parts(session, session.query(sql, names), parts, FileFormat.from_suffix(path))
        [part] = list_parts(parts)
        if path.exists():
            copy_permissions(path.stat(), part)
        part.replace(path)


def write_directory(session: BorrowedSession, sql: str, names: Sequence[str], path: Path) -> None:
    """A query as a new directory, with a file from each task."""
    write_parts(session, session.query(sql, names), path, FileFormat.from_suffix(path))


def write_parts(
    session: BorrowedSession,
    frame: DataFrame,
    directory: Path,
    file_format: FileFormat,
    partition_by: Sequence[str] = (),
) -> None:
    """Write into a new directory, with one below it for each value of the columns `partition_by`.

    An executor that does not share the directory writes to a disk of its own, and Spark reports
    success. So the rows that went out are counted against those that arrived.
    """
    session.configure(_SETTINGS)
    name = file_format.name.lower()
    options = _OPTIONS[file_format]
    url = f"file:{directory.resolve()}"

    def write_and_count_lost() -> int:
        sent = Observation()
        observed = frame.observe(sent, functions.expr("count(1) AS n"))
        observed.write.format(name).options(**options).partitionBy(*partition_by).save(url)
        reader = session.spark.read.format(name).schema(frame.drop(*partition_by).schema)
        arrived = reader.options(**options, __globPaths__="false").load(url).count()
        return int(sent.get["n"]) - arrived

    lost = session.run(write_and_count_lost)
    if lost > 0:
        raise InputError(
            f"{lost:,} rows that Spark wrote did not arrive in '{directory.parent.parent}'; "
            f"{SHARED_DISK}"
        )


def list_parts(directory: Path) -> list[Path]:
    return sorted(directory.glob("part-*"))
