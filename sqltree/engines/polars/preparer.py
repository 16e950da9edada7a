"""The `RowPreparer` for Polars, which counts a source's values and stages its rows as codes."""

import math
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from sqltree.engines.cells import read_cells
from sqltree.engines.polars.keys import KeyReader
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.polars.staged_rows import PolarsStagedRows
from sqltree.engines.polars.staged_table import StagedTable
from sqltree.export.polars.algebra import POLARS, integer_holding, layered
from sqltree.export.polars.columns import key_type
from sqltree.expr.algebra import Key
from sqltree.model.columns import Field
from sqltree.training.binning.codings import MISSING, Bins, Listed, Ranks, code_name
from sqltree.training.binning.edge_lookup import build_edge_lookup
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.binning.sampling import KeySample, Quantiles, find_quantiles_of
from sqltree.training.counted_rows import Summary
from sqltree.training.draws import TAKEN
from sqltree.training.keys import TARGET, WEIGHT, Problem, as_double, key_name
from sqltree.training.plan import Plan
from sqltree.training.statistics import OUTCOME, ClassStatistics
from sqltree.training.weighting import Weighting

_MAX_STAGED_AT_ONCE = 8  # a scan holds several row groups of every column that it reads


class PolarsPreparer:
    """Each column has a query of its own, because Polars buffers a shared scan without bound."""

    def __init__(self, session: PolarsSession, keys: KeyReader, problem: Problem) -> None:
        self._session = session
        self._problem = problem
        self._keys = keys
        self._dictionaries: dict[int, pl.Series] = {}
        """The sorted keys of each feature that is coded by `Ranks`."""

    def summarize(self) -> Summary:
        keys = self._keys.read_all_rows()
        field = self._problem.weight
        if field is None:
            query = keys.select(rows=pl.len(), positive=pl.len(), kept=pl.col(TARGET).count())
        else:
            weight = pl.col(WEIGHT)
            kept_weight = pl.when(weight > 0, pl.col(TARGET).is_not_null()).then(weight)
            query = keys.with_columns(as_double(POLARS, weight, field).alias(WEIGHT)).select(
                rows=pl.len(),
                positive=(weight > 0).sum(),
                kept=kept_weight.count(),
                bad_weights=pl.len() - weight.is_between(0, math.inf, closed="left").sum(),
                fractional_weights=(kept_weight > kept_weight.floor()).sum(),
                lightest=kept_weight.min(),
                heaviest=kept_weight.max(),
            )
        return Summary(*self._session.collect(query).row(0))

    def count_values(
        self, fields: Mapping[str, Field], limit: int, weighting: Weighting
    ) -> Mapping[str, Mapping[Key, int]]:
        counts = {}
        for name in fields:
            query = self._keys.read_kept_rows([name], weighting).group_by(name).len().drop_nulls()
            query = query.sort("len", name, descending=[True, False]).head(limit)
            counts[name] = dict(self._session.collect(query).rows())
        return counts

    def count_cells(
        self, grids: Sequence[Grid], weighting: Weighting
    ) -> Iterator[tuple[Grid, Cells]]:
        weights = weighting.limb_terms(POLARS)
        totals = {name: pl.sum(name) for name in weights}
        if not weights:  # each row weighs 1
            totals = {"weight0": pl.len().cast(pl.Int64)}
        for grid in grids:
            place = {f"place{i}": term for i, term in enumerate(grid.place(POLARS))}
            query = (
                self._keys.read_kept_rows([grid.column], weighting)
                .with_columns(**weights, **place)
                .group_by(*place)
                .agg(low=pl.min(grid.column), high=pl.max(grid.column), **totals)
                .drop(*place)
                .with_columns(feature=0)
                .cast({pl.Int128: pl.Decimal(38, 0)})  # Arrow has no 128-bit integer
            )
            [cells] = read_cells(self._session.collect(query).to_arrow(), [grid], weighting)
            yield grid, cells

    def sample_keys(
        self, names: Sequence[str], sample: KeySample, weighting: Weighting
    ) -> Mapping[str, Quantiles]:
        layers, limit, points = sample
        drawn = layered(self._keys.read_kept_rows(names, weighting), layers(POLARS))
        keys = self._session.collect(drawn.filter(TAKEN).select(names).head(limit))
        return {name: find_quantiles_of(keys[name].to_numpy(), points) for name in names}

    def stage(self, plan: Plan) -> PolarsStagedRows:
        weighting = plan.statistics.weighting
        for feature, coding in enumerate(plan.codings):
            if isinstance(coding, Ranks):
                name = key_name(feature)
                keys = (
                    self._keys.read_kept_rows([name], weighting).select(name).unique().drop_nulls()
                )
                self._dictionaries[feature] = self._session.collect(keys.sort(name)).to_series()
        plan = plan.with_ranks({f: len(keys) for f, keys in self._dictionaries.items()})
        table = StagedTable(self._session, plan)
        table.load(self._select_parts(plan))
        return PolarsStagedRows(self._session, plan, table, self._dictionaries)

    def close(self) -> None:
        self._dictionaries.clear()

    def _select_parts(self, plan: Plan) -> Iterator[pl.LazyFrame]:
        """The staged table in groups of columns, each with its rows in the source's order."""
        statistics = plan.statistics
        columns = statistics.staged(POLARS)
        if isinstance(statistics, ClassStatistics):
            columns[OUTCOME] = columns[OUTCOME].cast(integer_holding(len(statistics.classes)))
        kept = self._keys.read_kept_rows([], statistics.weighting)
        yield kept.with_columns(**columns).select(*columns)
        features = range(len(plan.codings))
        for start in range(0, len(features), _MAX_STAGED_AT_ONCE):
            yield self._select_codes(plan, features[start : start + _MAX_STAGED_AT_ONCE])

    def _select_codes(self, plan: Plan, features: range) -> pl.LazyFrame:
        edges_below, columns = {}, {}
        for feature in features:
            coding, key = plan.codings[feature], pl.col(key_name(feature))
            if isinstance(coding, Bins) and coding.lookup:
                code = coding.lookup.code(POLARS)
            elif isinstance(coding, Bins):
                edge_lookup = build_edge_lookup(key_name(feature), coding)
                edges_below[f"below{feature}"] = edge_lookup.edges_below(POLARS)
                code = edge_lookup.code(POLARS, pl.col(f"below{feature}"))
            elif isinstance(coding, Listed):
                listed = pl.Series(coding.keys, dtype=key_type(self._problem.features[feature]))
                position = _find_position(key, listed).fill_null(coding.last_code)
                code = pl.when(key.is_not_null()).then(position)
            else:
                code = _find_position(key, self._dictionaries[feature])
            code_type = integer_holding(coding.last_code)
            columns[code_name(feature)] = code.cast(code_type).fill_null(MISSING)
        kept = self._keys.read_kept_rows(map(key_name, features), plan.statistics.weighting)
        return kept.with_columns(**edges_below).with_columns(**columns).select(*columns)


def _find_position(key: pl.Expr, listed: pl.Series) -> pl.Expr:
    """The key's position in `listed`, counted from 1, or null if it is not there."""
    if listed.dtype == pl.String:
        return key.cast(pl.Enum(listed), strict=False).to_physical().cast(pl.UInt32) + 1
    positions = pl.int_range(1, len(listed) + 1, dtype=pl.UInt32, eager=True)
    return key.replace_strict(listed, positions, default=None, return_dtype=pl.UInt32)
