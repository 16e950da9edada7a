"""The columns of a result: those kept from the input, those added, and those that partition it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from sqltree.errors import InputError, listing, suggest
from sqltree.model.columns import Kind
from sqltree.model.format import digest
from sqltree.model.matching import name_matcher
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output, constant_output, leaf_output, named_outputs


@dataclass(frozen=True)
class ResultColumns:
    kept: Sequence[str]
    """In the input's spelling. They come first."""
    added: Mapping[str, Output]
    partition_by: Sequence[str]
    """Some of the kept and the added columns."""
    reasons: Sequence[str] = ()
    """They come last. The source supplies them, since no engine computes them."""
    key: Sequence[str] = ()
    """The kept columns by which a new row replaces one of a table's."""

    @classmethod
    def resolve(
        cls,
        inputs: Sequence[str],
        added: Sequence[tuple[str, Output]],
        keep: Sequence[str] | None,
        partition_by: Sequence[str],
        reasons: Sequence[str] = (),
        key: Sequence[str] = (),
    ) -> Self:
        """`inputs` are the data's columns. One in `partition_by` or `key` is kept unasked."""
        new = [*(name for name, _ in added), *reasons]
        by = _match_names(partition_by, [*inputs, *new], "partition_by")
        kept = list(inputs) if keep is None else _match_names(keep, inputs, "keep")
        key = _match_names(key, inputs, "key")
        kept += [name for name in (*by, *key) if name not in (*kept, *new)]
        _check_names_are_free(new, kept)
        if len(by) == len(kept) + len(new):
            raise InputError(
                f"partition_by names every column of the result ({listing(by)}), which leaves "
                "none to store in the files; keep another"
            )
        return cls(kept, dict(added), by, reasons, key)


def added_columns(
    model: Model,
    column: object,
    label: object,
    threshold: object,
    *,
    probabilities: bool,
    leaf: bool,
    trace: bool,
) -> list[tuple[str, Output]]:
    """The prediction, and then whatever else was asked for."""
    if not isinstance(column, str) or not column:
        raise InputError(f"column must be a name for the predictions; got {column!r}")
    if probabilities and not model.is_classifier:
        raise InputError("a regression has no probabilities; only a classifier can add them")
    wanted = None if probabilities else ["prediction"]
    label = None if threshold is None else label  # it may be only for the reasons
    (_, prediction), *others = named_outputs(model, wanted, label, threshold).items()
    outputs = [(column, prediction), *others]
    if leaf and model.method is Method.TREE:
        outputs.append(("leaf", leaf_output(model)))
    elif leaf:
        outputs += [(f"leaf_{tree}", leaf_output(model, tree)) for tree in range(len(model.trees))]
    if trace:
        now = time.time_ns() // 1_000 * 1_000  # few engines keep nanoseconds
        outputs.append(("model_sha256", constant_output(digest(model), Kind.STRING)))
        outputs.append(("scored_at", constant_output(now, Kind.TIMESTAMPTZ)))
    return outputs


def parse_names(given: object, option: str) -> list[str]:
    """One name, or a list of them."""
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must be a list of column names, such as ['id']; got {given!r}")
    return list(names)


def _match_names(names: Sequence[str], known: Sequence[str], option: str) -> list[str]:
    """The names as `known` spells them, each once. `option` is the argument that gave them."""
    matched = list(dict.fromkeys(map(name_matcher(known), names)))
    for name in matched:
        if name not in known:
            raise InputError(
                f"{option} names {name!r}, which is not a column; {suggest(name, known)}"
            )
    return matched


def _check_names_are_free(added: Sequence[str], kept: Sequence[str]) -> None:
    """Refuse an added column whose name is taken in any letter case, which SQL ignores."""
    taken = {name.lower(): name for name in kept}
    for name in added:
        if name.lower() in taken:
            remedy = "choose another name with column" if name == added[0] else "rename it first"
            raise InputError(
                f"cannot add column {name!r}: there is already a column "
                f"{taken[name.lower()]!r}; {remedy}, or leave it out of keep"
            )
        taken[name.lower()] = name
