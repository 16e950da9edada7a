"""Drift in words, and as a table."""

from collections.abc import Iterable, Iterator, Sequence

from sqltree.analysis.drift.counts import MAX_CATEGORIES
from sqltree.analysis.drift.shifts import LARGE, MODERATE, Shift
from sqltree.display import phrases
from sqltree.display.text import visible
from sqltree.model.columns import Kind


def warnings(shifts: Sequence[Shift], *, has_prediction: bool = True) -> list[str]:
    """If it `has_prediction`, the last of the shifts is that one's."""
    return [*_alarms(shifts[:-1] if has_prediction else shifts), *_too_few_rows(shifts)]


def _alarms(shifts: Iterable[Shift]) -> Iterator[str]:
    """The changes that usually mean a broken feed, however small their index."""
    for shift in shifts:
        column = f"column {shift.feature!r}"
        if shift.is_emptied:
            yield f"{column} is missing in every new row, and had values in the reference"
        elif shift.unseen:
            shown = shift.new_categories[: phrases.MAX_CATEGORIES_SHOWN]
            spelt = [phrases.spell(value, shift.kind or Kind.STRING) for value in shown]
            yield (
                f"{column} has categories that the reference lacks, in "
                f"{phrases.percent(shift.unseen)} of the new rows: "
                + phrases.joined(spelt, len(shift.new_categories))
            )
        elif shift.psi is None and not shift.too_few_rows:
            yield f"{column} has more than {MAX_CATEGORIES:,} categories, too many to compare"


def _too_few_rows(shifts: Sequence[Shift]) -> Iterator[str]:
    """One message for all the shifts that may be chance, if there are any."""
    if unsure := [shift for shift in shifts if shift.too_few_rows]:
        names = [repr(shift.feature) for shift in unsure[: phrases.MAX_CATEGORIES_SHOWN]]
        yield (
            f"too few rows to measure the drift of {phrases.joined(names, len(unsure))}: with "
            f"{unsure[0].too_few_rows:,} in one table, chance alone could give the shift that they "
            "show, so there is no PSI; compare more rows"
        )


def _verdict(shift: Shift) -> str:
    if shift.psi is None:
        return "too few rows" if shift.too_few_rows else "not compared"
    if shift.psi < MODERATE:
        return "stable"
    return "shifted" if shift.psi < LARGE else "large shift"


def shift_table(shifts: Iterable[Shift]) -> list[list[str]]:
    """Rows of text, of which the first holds the headings."""
    rows = [["feature", "PSI", "missing before", "missing after", "unseen", ""]]
    for shift in shifts:
        shares = shift.missing_before, shift.missing_after, shift.unseen
        rows.append(
            [
                visible(shift.feature),
                "" if shift.psi is None else f"{shift.psi:.3f}",
                *("" if share is None else phrases.percent(share) for share in shares),
                _verdict(shift),
            ]
        )
    return rows
