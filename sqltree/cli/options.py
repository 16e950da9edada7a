"""The arguments and flags that commands share, other than the estimators' parameters."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import sqltree
from sqltree.cli.flag_text import flag_of
from sqltree.errors import InputError
from sqltree.model.model import Method, Task
from sqltree.storage.credentials import parse_options
from sqltree.storage.locations import Location, with_options

_CSV_FLAGS = ("delimiter", "decimal", "encoding", "date_format", "null_values", "header")

ModelPath = Annotated[
    str,
    Argument(metavar="MODEL", help="A model file or its URL; or a DuckDB file, with --model-name."),
]
DataPaths = Annotated[
    list[str] | None,
    Argument(
        metavar="DATA",
        help="Files, globs or directories of Parquet, Arrow IPC or CSV, or their URLs; a Delta or "
        "Iceberg table; or a database. With none, --query names its own files.",
        show_default=False,
    ),
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", help="Predict the class of interest above this probability."),
]
SampleWeight = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that holds each row's weight.")
]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="By default, the column that was trained on.")
]
Label = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class of interest, in place of the model's own."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for a script.")]
By = Annotated[
    str | None, Option(metavar="COLUMN", help="Also evaluate each of this column's values apart.")
]


@dataclass(frozen=True)
class SplitOptions:
    groups: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Held-out rows: keep equal values together. It is no feature."
        ),
    ] = None
    stratify: Annotated[
        bool, Option("--stratify", help="Holdout and folds: keep each label's share.")
    ] = False
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Held-out rows: test on later rows.")
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, False)}


@dataclass(frozen=True)
class TrainingOptions:
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
    task: Annotated[Task | None, Option(help="Inferred from the target by default.")] = None
    model: Annotated[Method, Option(help="One tree, or an ensemble.")] = Method.TREE
    sample_weight: SampleWeight = None


@dataclass(frozen=True)
class StorageOptions:
    storage_option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="For URLs, such as region=eu-west-1. Repeatable."),
    ] = None

    @property
    def options(self) -> dict[str, str]:
        pairs = [pair.partition("=") for pair in self.storage_option or ()]
        if not all(equals for _, equals, _ in pairs):  # what was given may be a secret
            raise BadParameter("expected KEY=VALUE", param_hint="--storage-option")
        return parse_options({key: value for key, _, value in pairs})

    def at(self, location: str) -> Location:
        """A path, or a URL with its credentials."""
        return with_options(location, self.options)


@dataclass(frozen=True)
class DataOptions(StorageOptions):
    table: Annotated[
        str | None,
        Option("--table", metavar="NAME", help="The table to read, if DATA is a database."),
    ] = None
    query: Annotated[
        str | None, Option(metavar="SQL", help="A SELECT that gives the rows, or @file.sql.")
    ] = None
    table_version: Annotated[
        str | None,
        Option(metavar="VERSION", help="Delta and Iceberg: a version, snapshot id, time or tag."),
    ] = None
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help=r"CSV: between fields; '\t' is a tab.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="CSV: the decimal mark.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="CSV: such as cp1252.")] = None
    date_format: Annotated[str | None, Option(metavar="FORMAT", help="CSV: such as %d/%m/%Y.")] = (
        None
    )
    null_values: Annotated[
        list[str] | None, Option(metavar="TEXT", help="CSV: a missing value. Repeatable.")
    ] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="CSV: whether the first row holds names.")
    ] = None

    def source(self, paths: list[str] | None) -> Any:
        """The data as an estimator takes it."""
        if not paths and self.query is None:
            raise BadParameter("give a path or a URL, or else --query", param_hint="DATA")
        return self.other_source(paths, self.table, self._query_text(), self.table_version)

    def other_source(
        self,
        paths: list[str] | None,
        table: str | None = None,
        query: str | None = None,
        version: str | None = None,
    ) -> Any:
        """Data for which only the storage and CSV flags hold. A CSV flag declares it to be CSV."""
        given = {name: getattr(self, name) for name in _CSV_FLAGS}
        given = {name: value for name, value in given.items() if value is not None}
        if self.delimiter == r"\t":
            given["delimiter"] = "\t"
        if given and (table, query) != (None, None):
            raise InputError(f"{flag_of(min(given))} is for CSV files, not for a table or a query")
        location: Any = paths or None
        if paths and len(paths) == 1:
            location = paths[0]
        return sqltree.source(
            sqltree.csv(location, **given) if given else location,
            table=table,
            query=query,
            version=version,
            storage_options=self.options,
        )

    def inputs(self, *paths: str) -> list[Location]:
        """What no output may replace: these paths, and any file that holds the query."""
        inputs = [self.at(path) for path in paths]
        if self._query_file is not None:
            inputs.append(self._query_file)
        return inputs

    @property
    def _query_file(self) -> str | None:
        return self.query[1:] if self.query and self.query.startswith("@") else None

    def _query_text(self) -> str | None:
        if self._query_file is None:
            return self.query
        try:
            return Path(self._query_file).expanduser().read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read the query in {self._query_file!r}: {error}") from None


@dataclass(frozen=True)
class ReferenceOptions:
    reference: Annotated[
        list[str] | None, Option(metavar="DATA", help="The rows to measure drift from. Repeatable.")
    ] = None
    reference_table: Annotated[
        str | None, Option(metavar="NAME", help="The table, if the reference is a database.")
    ] = None
    reference_version: Annotated[
        str | None, Option(metavar="VERSION", help="The version, if the reference is a lake table.")
    ] = None

    def source(self, reader: DataOptions) -> Any:
        """The reference as an estimator takes it, or None if there is none."""
        table, version = self.reference_table, self.reference_version
        if self.reference:
            return reader.other_source(self.reference, table, version=version)
        if table or version:
            raise InputError("--reference-table and --reference-version need --reference")
        return None
