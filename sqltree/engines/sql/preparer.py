"""Surveying a source and staging its rows, in any engine that speaks SQL."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from sqltree.engines.cells import read_cells, read_quantiles
from sqltree.engines.sql.database import Database, Receiver
from sqltree.engines.sql.staged_rows import SqlStagedRows
from sqltree.expr.algebra import Key
from sqltree.model.columns import Field
from sqltree.sql.query import select
from sqltree.sql.relation import decimal_to_int
from sqltree.sql.training import staging, survey
from sqltree.sql.training.keys import key_type
from sqltree.training.binning.codings import (
    Bins,
    Coding,
    Ranks,
    code_name,
    features_at_once,
    takes_raw_keys,
)
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.binning.sampling import KeySample, Quantiles, find_quantiles_of
from sqltree.training.counted_rows import Summary
from sqltree.training.keys import key_name
from sqltree.training.plan import Plan
from sqltree.training.protocol import StagedRows
from sqltree.training.weighting import Weighting

_Column = TypeVar("_Column")


class SqlPreparer:
    """The `RowPreparer` of every engine that speaks SQL."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._problem = database.problem
        self._a = database.a
        self._strategies = database.strategies
        self._aggregation = database.strategies.aggregation
        self._dictionaries: dict[int, str] = {}
        """For each feature that is coded by its ranks, the table that has the key of each."""

    def summarize(self) -> Summary:
        sql = survey.select_summary(self._a, self._select_keys([]), self._problem.weight)
        [row] = self._database.rows(sql)
        return Summary(*row)

    def count_values(
        self, fields: Mapping[str, Field], limit: int, weighting: Weighting
    ) -> Mapping[str, Mapping[Key, int]]:
        counts: dict[str, dict[Key, int]] = {name: {} for name in fields}
        size = self._database.surveys_at_once
        for names in self._group_by_key_type(fields, lambda name: fields[name], size):
            query = survey.start_with_kept_rows(self._a, self._select_keys(names), names, weighting)
            sql = query.finish(self._aggregation.select_frequent_values(query, names, limit))
            for index, key, rows in self._database.rows(sql):
                counts[names[index]][decimal_to_int(key)] = rows
        return counts

    def count_cells(
        self, grids: Sequence[Grid], weighting: Weighting
    ) -> Iterator[tuple[Grid, Cells]]:
        size = self._database.surveys_at_once
        for group in self._group_by_key_type(grids, lambda grid: grid.field, size):
            keyed = self._select_keys([grid.column for grid in group])
            placed = group
            if self._a.dialect.overflow_raises:  # the cells still show whether one would have
                placed = [replace(grid, guards_overflow=True) for grid in group]
            sql = survey.select_cell_counts(self._a, self._aggregation, keyed, placed, weighting)
            counted = read_cells(self._database.fetch(sql), group, weighting)
            yield from zip(group, counted, strict=True)

    def sample_keys(
        self, names: Sequence[str], sample: KeySample, weighting: Weighting
    ) -> Mapping[str, Quantiles]:
        database = self._database
        keyed = self._select_keys(names, raw=names)
        sql = survey.select_sample(self._a, keyed, names, sample, weighting)
        if database.is_in_process:
            keys = database.fetch(sql)
            return {n: find_quantiles_of(np.asarray(keys[n]), sample.points) for n in names}
        table = database.store("sample", sql)
        [(rows,)] = database.rows(select(["count(*)"], table))
        found = database.fetch(survey.select_quantiles(self._a, table, names, sample.points))
        database.drop(table)
        return dict(zip(names, read_quantiles(found, len(names), rows), strict=True))

    def hand_over_to(self, receiver: Receiver) -> None:
        """Have trees grow elsewhere: on each sample, or on all the rows if they are no more."""
        self._database.receiver = receiver

    def stage(self, plan: Plan) -> StagedRows:
        staged = self._stage_in_sql(plan)
        return staged.hand_over() if plan.is_one_sample else staged

    def close(self) -> None:
        self._database.close()

    def _stage_in_sql(self, plan: Plan) -> SqlStagedRows:
        self._database.expect_sums(len(plan.statistics.names))
        rank_counts = self._store_dictionaries(plan)
        plan = plan.with_ranks(rank_counts)
        return self._staged_rows(plan, self._store_codes(plan))

    def _staged_rows(self, plan: Plan, table: str) -> SqlStagedRows:
        return SqlStagedRows(self._database, plan, table, self._dictionaries)

    def _store_dictionaries(self, plan: Plan) -> dict[int, int]:
        """Number the distinct keys of each feature that is coded by ranks, and count them."""
        database, fields = self._database, self._problem.features
        weighting = plan.statistics.weighting
        ranked = [i for i, coding in enumerate(plan.codings) if isinstance(coding, Ranks)]
        counts = dict.fromkeys(ranked, 0)
        size = database.surveys_at_once
        if self._strategies.unnests_ranks:
            size = database.columns_at_once
        for features in self._group_by_key_type(ranked, lambda feature: fields[feature], size):
            names = list(map(key_name, features))
            query = survey.start_with_kept_rows(self._a, self._select_keys(names), names, weighting)
            sql = staging.select_dictionary(query, self._aggregation, features, weighting.rows)
            table = database.store("ranks", sql)
            self._dictionaries |= dict.fromkeys(features, table)
            counts.update(database.rows(staging.select_rank_counts(table)))
        return counts

    def _store_codes(self, plan: Plan) -> str:
        """Store the staged table. If it is too wide for one statement, its parts come first."""
        database = self._database
        has_joins = any(map(self._needs_own_join, plan.codings))
        limit = database.joins_at_once if has_joins else database.columns_at_once
        groups = features_at_once(plan.codings, limit)
        if len(groups) == 1:
            return self._store_codes_of(groups[0], plan, ordered=False)
        if not self._a.syntax.positional_join:
            return self._store_codes_in_turn(groups, plan)
        parts = [self._store_codes_of(features, plan, ordered=True) for features in groups]
        table = database.store("staged", staging.select_side_by_side(self._a, parts), ordered=True)
        for part in parts:
            database.drop(part)
        return table

    def _store_codes_of(self, features: Sequence[int], plan: Plan, *, ordered: bool) -> str:
        raw = {key_name(i) for i in features if takes_raw_keys(plan.codings[i])}
        sql = self._select_codes(self._select_keys(map(key_name, features), raw), features, plan)
        last_codes = {code_name(i): plan.codings[i].last_code for i in features}
        return self._database.store("staged", sql, ordered=ordered, last_codes=last_codes)

    def _store_codes_in_turn(self, groups: Sequence[range], plan: Plan) -> str:
        """Replace some keys by their codes at a time. The first feature's turn is the last."""
        features = range(len(plan.codings))
        keyed, table = self._select_keys(map(key_name, features)), ""
        for group in reversed(groups):
            carried = [*map(key_name, features[: group.start]), *plan.code_names[group.stop :]]
            if group.start:
                carried += self._problem.row_fields
            earlier = table
            table = self._database.store("staged", self._select_codes(keyed, group, plan, carried))
            self._database.drop(earlier)
            keyed = select(["*"], table)
        return table

    def _select_codes(
        self, keyed: str, features: Sequence[int], plan: Plan, carried: Sequence[str] = ()
    ) -> str:
        fields = {feature: self._problem.features[feature] for feature in features}
        dialect, supply = self._a.dialect, self._database.supply
        return staging.select_codes(
            dialect, self._strategies, keyed, fields, plan, self._dictionaries, supply, carried
        )

    def _needs_own_join(self, coding: Coding) -> bool:
        if isinstance(coding, Bins):
            return False
        if isinstance(coding, Ranks):
            return not self._strategies.unnests_ranks
        return not self._strategies.maps_categories

    def _select_keys(self, names: Iterable[str], raw: Container[str] = ()) -> str:
        """A query for these keys, and for those that are no feature, such as the target."""
        names = [*names, *self._problem.row_fields]
        return self._database.select_keys(list(dict.fromkeys(names)), raw)

    def _group_by_key_type(
        self, columns: Iterable[_Column], field_of: Callable[[_Column], Field], size: int
    ) -> Iterator[Sequence[_Column]]:
        """Groups of up to `size` columns with one type of key, which one statement can survey."""
        by_type = defaultdict(list)
        for column in columns:
            by_type[key_type(field_of(column), self._a.dialect)].append(column)
        for alike in by_type.values():
            for start in range(0, len(alike), size):
                yield alike[start : start + size]
