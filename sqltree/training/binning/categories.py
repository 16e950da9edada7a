"""Chooses which values of each categorical column get a code of their own."""

from collections.abc import Mapping

from sqltree.errors import InputError
from sqltree.model.columns import Field
from sqltree.parameters.limits import MAX_CATEGORIES
from sqltree.parameters.settings import Settings
from sqltree.training.binning.codings import Categories
from sqltree.training.binning.ordinals import CountValues
from sqltree.training.weighting import Weighting

_FEW_CATEGORIES = 16  # a column with no more than these is neither pooled nor smoothed
_ONE_BYTE = 254  # categories, beside the codes for missing values and the pool


def find_categories(
    count_values: CountValues, fields: Mapping[str, Field], settings: Settings, weighting: Weighting
) -> dict[str, Categories]:
    """The coding of each of these key columns."""
    min_rows = settings.min_samples_category
    limit = _ONE_BYTE + 1 if min_rows > 1 else MAX_CATEGORIES + 1
    counted = dict(count_values(fields, limit, weighting))
    long_columns = [name for name in fields if len(counted[name]) >= limit]
    if long_columns and min_rows == 1:
        raise InputError(
            f"column {fields[long_columns[0]].name!r} has more than {MAX_CATEGORIES:,} categories, "
            "the most that min_samples_category=1 can keep apart; raise it, or exclude the column"
        )
    is_complete = {name: name not in long_columns for name in fields}

    # A column is counted again only if the rarest value so far is frequent. An identifier's is not.
    recounted = {
        name: fields[name] for name in long_columns if min(counted[name].values()) >= min_rows
    }
    if recounted:
        limit = min(MAX_CATEGORIES, weighting.rows // min_rows + 1)
        counted |= count_values(recounted, limit, weighting)
        is_complete |= {name: len(counted[name]) < limit for name in recounted}

    codings = {}
    for name, counts in counted.items():
        # A value that is rare in the table is pooled in every node, so a long list can omit it.
        min_rows_for_code = min_rows if name in long_columns else 1
        keys = tuple(sorted(key for key, rows in counts.items() if rows >= min_rows_for_code))
        is_pooled = min_rows > 1 and len(counts) > _FEW_CATEGORIES
        codings[name] = Categories(
            keys,
            min_rows=min_rows if is_pooled else 1,
            lists_all=is_complete[name] and len(keys) == len(counts),
            has_repeats=any(rows > 1 for rows in counts.values()),
            smoothing=settings.category_smoothing if is_pooled else 0.0,
        )
    return codings
