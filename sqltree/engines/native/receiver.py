"""Taking over rows that an engine has staged in SQL, so that compiled loops grow the trees."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqltree.engines.duckdb.session import Session
from sqltree.engines.native.staged_rows import NativeStagedRows
from sqltree.engines.native.table import BlockTable, Workspace, changed_error, column_type
from sqltree.training.plan import Plan
from sqltree.training.protocol import RankedKeys, StagedRows


@dataclass(frozen=True)
class NativeReceiver:
    """Meets `Receiver`."""

    session: Session
    workspace: Workspace

    def holds(self, plan: Plan) -> bool:
        return self.workspace.budgets.holds(plan)

    def receive(
        self, plan: Plan, batches: Iterable[pa.RecordBatch], ranked_keys: RankedKeys
    ) -> StagedRows:
        table = BlockTable(plan, self.workspace)
        for batch in batches:
            _append(table, batch, plan)
        table.finish()
        return NativeStagedRows(plan, table, self.session, ranked_keys)


def _append(table: BlockTable, batch: pa.RecordBatch, plan: Plan) -> None:
    if any(column.null_count for column in batch.columns):
        raise changed_error()
    others = batch.drop_columns(plan.code_names)
    columns = {
        name: np.array(column, column_type(pa.types.is_floating(column.type)))
        for name, column in zip(others.column_names, others.columns, strict=True)
    }
    codes = table.stack_codes(batch.num_rows, (np.asarray(batch[name]) for name in plan.code_names))
    table.append(codes, columns)
