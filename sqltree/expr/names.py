"""Names for the columns that sqltree puts beside a user's own."""

from collections.abc import Iterable


def unused_name(
    wanted: str, taken: Iterable[str], *, as_prefix: bool = False, filler: str = "_"
) -> str:
    """Add `filler` to `wanted` until it is none of the `taken` names, in upper or lower case.

    With `as_prefix`, the result is not even a part of one, so anything may be appended to it.

    >>> unused_name("weight", ["Weight", "weight_kg"])
    'weight_'
    >>> unused_name("weight", ["Weight", "weight_kg"], as_prefix=True)
    'weight__'
    """
    lowered = {name.lower() for name in taken}

    def is_taken(name: str) -> bool:
        if as_prefix:
            return any(name in other for other in lowered)
        return name in lowered

    while is_taken(wanted.lower()):
        wanted += filler
    return wanted
