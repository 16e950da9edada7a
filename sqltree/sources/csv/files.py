"""Opening CSV files as one stream, in which a column has the same type in every file."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa

from sqltree.errors import InputError, warn
from sqltree.model.columns import Kind
from sqltree.model.matching import spelt_as, trained_kinds
from sqltree.model.model import Model
from sqltree.model.tree import CategorySplit
from sqltree.sources.csv.column_types import (
    ColumnProfile,
    Conversion,
    FormatCount,
    decimal_hints,
    find_markers,
)
from sqltree.sources.csv.formats import ValueFormat
from sqltree.sources.csv.layout import check_header, find_layout
from sqltree.sources.csv.options import Csv, advice
from sqltree.sources.file_streams import concatenate
from sqltree.sources.schemas import check_names
from sqltree.sources.source import ArrowStream
from sqltree.storage.file_sets import FileSet

WidthCheck: TypeAlias = Callable[[Sequence[str]], None]


def open_csv(
    files: FileSet,
    options: Csv,
    wanted: Collection[str],
    model: Model | None = None,
    check_width: WidthCheck | None = None,
    copied: Collection[str] = (),
    init_model: Model | None = None,
) -> ArrowStream:
    """Read the files once, to find the types. The last five arguments are as in `open_source`."""
    from sqltree.sources.csv.reader import CsvReader  # imports DuckDB

    layouts = {file: find_layout(file, options) for file in files.files}
    expected = [*wanted, *(feature.name for feature in (model.inputs if model else ()))]
    for file, layout in layouts.items():
        if options.header is None:
            check_header(layout, expected, is_scoring=model is not None)
        check_names(layout.names, f"'{file}'")
        if check_width:
            check_width(layout.named)
    reader, stored = CsvReader(options), {}
    counts: dict[str, list[FormatCount]] = {}
    for file, layout in layouts.items():
        layouts[file], found = reader.count_formats(layout)
        # A delimiter at the end of each line makes a column with neither name nor values.
        kept = {*layout.named, *(name for name in found if any(c.max for c in found[name]))}
        stored[file] = [name for name in layout.names if name in kept]
        for name in stored[file]:
            counts.setdefault(name, []).extend(found[name])
    folded = set(map(str.casefold, wanted))
    wanted = {*wanted, *(name for name in counts if name.casefold() in folded)}
    columns = [ColumnProfile(name, each, options) for name, each in counts.items()]
    hints = decimal_hints(columns, {layout.delimiter for layout in layouts.values()})
    markers = find_markers(columns, quotes_text=all(each.quotes_text for each in layouts.values()))
    if model is None:
        conversions = {c.name: c.conversion(hints, marker=markers.get(c.name)) for c in columns}
    else:
        conversions = dict(_for_scoring(columns, hints, markers, wanted, model))
    if init_model:  # its text is text here too, although these rows may hold only digits
        kinds = trained_kinds(init_model, counts)
        conversions |= {
            c.name: _as_categories(c, spelt_as(init_model, [c.name]), markers.get(c.name))
            for c in columns
            if kinds.get(c.name) is Kind.STRING
        }
    stream = concatenate(
        files,
        lambda file: reader.stream(layouts[file], {n: conversions[n] for n in stored[file]}),
        [*wanted, *copied],
        model,
    )
    return _with_messages(stream, conversions, wanted)


def _for_scoring(
    columns: Sequence[ColumnProfile],
    hints: ValueFormat,
    markers: Mapping[str, str],
    wanted: Collection[str],
    model: Model,
) -> Iterator[tuple[str, Conversion]]:
    """Read each of the model's columns as the kind it was trained on."""
    kinds = trained_kinds(model, [column.name for column in columns])
    for column in columns:
        name, marker = column.name, markers.get(column.name)
        kind = kinds.get(name) if name in wanted else None
        if kind and kind.is_number and model.imported_from and column.holds_booleans:
            kind = Kind.BOOLEAN  # the library that fitted the model saw them as 0 and 1
        if kind is Kind.STRING:
            yield name, _as_categories(column, spelt_as(model, [name]), marker)
        # A wanted column that the model does not know holds weights, or labels by another name.
        elif kind or (name in wanted and model.target.kind is not Kind.STRING):
            yield name, column.conversion(hints, kind, marker)
        else:
            yield name, column.as_copied(hints)


def _as_categories(column: ColumnProfile, model: Model, marker: str | None) -> Conversion:
    """A model that was trained on another format may tell 'a' from 'a ', or know 'NA'."""
    name = column.name
    known = set(model.target.classes if name == model.target.name else ())
    for split in (node.split for tree in model.trees for node in tree.nodes):
        if isinstance(split, CategorySplit) and model.features[split.feature].name == name:
            known.update(split.categories)
    had_missing = any(
        model.features[at].name == name for tree in model.trees for at in tree.features_seen_missing
    )
    warnings = tuple(
        f"column {name!r} has {text!r}, which is read as a category that the model does not name; "
        f"if it means a missing value, pass {advice('null_values', text)}"
        for text in sorted(column.markers - {marker, *known})
        if had_missing
    )
    trim = all(category == str(category).strip() for category in known)
    return Conversion(trim=trim, marker=None if marker in known else marker, warnings=warnings)


def _with_messages(
    stream: ArrowStream, conversions: Mapping[str, Conversion], wanted: Collection[str]
) -> ArrowStream:
    """Hold back a column's error or warning until it is asked for, since it may be excluded."""
    errors = {name: each.error for name, each in conversions.items() if each.error}
    warnings = {name: each.warnings for name, each in conversions.items()}

    def report(names: Sequence[str]) -> None:
        if error := next((errors[name] for name in names if name in errors), None):
            raise InputError(error)
        for name in names:
            for warning in warnings.pop(name, ()):
                warn(warning)

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        report(names)
        yield from stream.read(names)

    report([name for name in conversions if name in wanted])
    return replace(stream, read=read)
