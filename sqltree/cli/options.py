"""The flags that commands share. The estimators check their ranges; here they are only read."""

import csv
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import sqltree
from sqltree.estimators.task import Task

BY_CROSS_VALIDATION = "cv"

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file that train wrote.")]
DataPaths = Annotated[
    list[str],
    Argument(metavar="DATA", help="Parquet, Arrow IPC or CSV: files, globs or directories."),
]
SampleWeight = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that holds each row's weight.")
]
Progress = Annotated[
    bool | None,
    Option("--progress/--no-progress", help="By default, a bar for long fits in a terminal."),
]


def _limit(text: str) -> int | None:
    try:
        return None if text.lower() == "none" else int(text)
    except ValueError:
        raise BadParameter(f"expected a whole number or 'none'; got {text!r}") from None


def _bins(text: str) -> int | str | None:
    try:
        return "auto" if text.lower() == "auto" else _limit(text)
    except BadParameter:
        raise BadParameter(f"expected a whole number, 'auto' or 'none'; got {text!r}") from None


def _count_or_share(text: str) -> int | float:
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise BadParameter(f"expected a number of rows, or a share of them; got {text!r}") from None


def _alpha(text: str) -> float | str:
    try:
        return BY_CROSS_VALIDATION if text.lower() == BY_CROSS_VALIDATION else float(text)
    except ValueError:
        raise BadParameter(f"expected a number or 'cv'; got {text!r}") from None


def _pairs(flags: list[str] | None) -> object:
    """One word for all pairs, or a line of CSV for each."""
    if not flags:
        return None
    return flags[0] if len(flags) == 1 and "," not in flags[0] else list(map(_split_names, flags))


def _names(flags: list[str] | None) -> list[str] | None:
    return [name for flag in flags for name in _split_names(flag)] if flags else None


def _split_names(flag: str) -> list[str]:
    """A flag is a line of CSV, so that a name with a comma in it can be quoted."""
    with suppress(csv.Error):
        if names := next(csv.reader([flag], skipinitialspace=True, strict=True)):
            return names
    raise BadParameter(f'expected column names, such as a,b or "a,b",c; got {flag!r}')


def _names_option(help: str) -> Any:
    return Option(metavar="A,B", help=help, callback=_names)


@dataclass(frozen=True)
class TargetOptions:
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
    task: Annotated[Task | None, Option(help="Inferred from the target by default.")] = None
    criterion: Annotated[
        str | None,
        Option(metavar="NAME", help="entropy (the default) or gini; squared_error to regress."),
    ] = None
    sample_weight: SampleWeight = None
    class_weight: Annotated[
        list[str] | None,
        Option(metavar="balanced|LABEL=WEIGHT", help="Repeat LABEL=WEIGHT for each class."),
    ] = None


@dataclass(frozen=True)
class ColumnOptions:
    features: Annotated[list[str] | None, _names_option("Use only these columns.")] = None
    exclude: Annotated[list[str] | None, _names_option("Leave these columns out.")] = None
    categorical_features: Annotated[
        list[str] | None, _names_option("Numeric columns to treat as categories.")
    ] = None

    def named(self) -> list[str]:
        """The columns that these flags ask for."""
        return [*(self.features or ()), *(self.categorical_features or ())]


@dataclass(frozen=True)
class TreeOptions:
    # Typer takes no unions: a flag with a parser is typed Any, and its default is text.
    max_depth: Annotated[
        Any, Option(parser=_limit, metavar="N|none", help="The most tests on the way to a leaf.")
    ] = "8"
    min_samples_split: Annotated[
        Any,
        Option(parser=_count_or_share, metavar="N|SHARE", help="The fewest rows to split a node."),
    ] = "2"
    min_samples_leaf: Annotated[
        Any, Option(parser=_count_or_share, metavar="N|SHARE", help="The fewest rows in a leaf.")
    ] = "1"
    min_weight_fraction_leaf: Annotated[
        float, Option(metavar="SHARE", help="The least share of all the weight in a leaf.")
    ] = 0.0
    min_impurity_decrease: Annotated[
        float, Option(metavar="X", help="The least gain, times the node's share of the weight.")
    ] = 0.0
    max_leaf_nodes: Annotated[
        int | None, Option(metavar="N", help="Keep only the best splits, up to this many leaves.")
    ] = None
    ccp_alpha: Annotated[
        Any,
        Option(parser=_alpha, metavar="X|cv", help="Prune by this alpha; cv chooses one."),
    ] = "0"
    max_bins: Annotated[
        Any,
        Option(parser=_bins, metavar="N|auto|none", help="Per column; none tries every value."),
    ] = "auto"
    min_samples_category: Annotated[
        int, Option(metavar="N", help="Categories with fewer rows are pooled.")
    ] = 10
    pair_features: Annotated[
        list[str] | None,
        Option(metavar="WHICH", help="sum, sum_and_difference, or A,+,B repeated for each pair."),
    ] = None

    def parameters(self) -> dict[str, Any]:
        return asdict(self) | {"pair_features": _pairs(self.pair_features)}


@dataclass(frozen=True)
class ValidationOptions:
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Keep these rows out, and evaluate on them.")
    ] = None
    cv: Annotated[
        int | None, Option(metavar="FOLDS", help="Cross-validate, then fit on all rows.")
    ] = None
    random_state: Annotated[int, Option(metavar="N", help="The seed that picks the rows.")] = 0


@dataclass(frozen=True)
class ResourceOptions:
    memory_limit: Annotated[
        str | None, Option(metavar="SIZE", help="For the engine, such as 512MB.")
    ] = None
    threads: Annotated[int | None, Option(metavar="N", help="For the engine.")] = None
    temp_directory: Annotated[
        str | None, Option(metavar="DIR", help="Where the engine spills to disk.")
    ] = None


@dataclass(frozen=True)
class EngineOptions(ResourceOptions):
    backend: Annotated[str, Option(metavar="NAME", help="auto, duckdb, polars or spark.")] = "auto"


@dataclass(frozen=True)
class CsvOptions:
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help=r"CSV: between fields; '\t' is a tab.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="CSV: the decimal mark.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="CSV: such as latin-1.")] = None
    date_format: Annotated[str | None, Option(metavar="FORMAT", help="CSV: such as %d/%m/%Y.")] = (
        None
    )
    null_values: Annotated[
        list[str] | None, Option(metavar="TEXT", help="CSV: a missing value. Repeatable.")
    ] = None

    def source(self, paths: list[str]) -> Any:
        """The paths as an estimator takes them. Any of these flags declares them to be CSV."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self.delimiter == r"\t":
            given["delimiter"] = "\t"
        return sqltree.csv(paths, **given) if given else paths
