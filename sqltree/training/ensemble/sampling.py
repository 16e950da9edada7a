"""Giving each staged row one random number, from which all of an ensemble's samples follow."""

from sqltree.training.binning.codings import code_name
from sqltree.training.draws import DRAW, hash_staged_row, row_draws
from sqltree.training.keys import HELD_OUT
from sqltree.training.protocol import RowUpdate, StagedRows
from sqltree.training.statistics import OUTCOME, ClassStatistics


def add_draws(staged: StagedRows, seed: int, *, hashes_amounts: bool) -> None:
    """Add the column `DRAW`, which follows from each row's codes, class and amounts.

    The amounts are a regression's target and the weights. Unless it `hashes_amounts`, they only
    order the rows that agree in all else, so the same rows are drawn whatever unit they are in.
    """
    statistics = staged.plan.statistics
    integers = {code_name(i): coding.last_code for i, coding in enumerate(staged.plan.codings)}
    doubles = list(statistics.staged_names)
    if isinstance(statistics, ClassStatistics):
        integers[OUTCOME] = len(statistics.classes)
        doubles.remove(OUTCOME)
    if not hashes_amounts:
        doubles = [name for name in doubles if name == HELD_OUT]
    staged.number_rows(lambda a: hash_staged_row(a, integers, doubles))
    staged.update_rows(RowUpdate(lambda a: row_draws(a, seed), (*statistics.staged_names, DRAW)))
