"""The syntax that several dialects share."""

from sqltree.model.columns import Kind
from sqltree.sql.dialects.record import Quoting

DOUBLE_QUOTED = Quoting('"{}"', {'"': '""'})
BACKTICKED = Quoting("`{}`", {"`": "``"})

# No control character is written out in a string. A terminal would obey it, and editors, clients
# and templates rewrite line breaks and tabs.
CONTROLS = "".join(map(chr, [*range(0x20), *range(0x7F, 0xA0)]))
SINGLE_QUOTED = Quoting("'{}'", {"'": "''"}, unless=f"[{CONTROLS}]")
# Few engines can escape anything in a name, so tabs and line breaks stay as they are there.
UNSAFE_IN_NAMES = rf"(?!\t|\r?\n)[{CONTROLS}]"

STANDARD_TYPES = {
    Kind.INTEGER: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.DECIMAL: "DECIMAL",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.STRING: "VARCHAR",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
}
STANDARD_TEMPORALS = {
    Kind.DATE: "DATE '{iso}'",
    Kind.TIME: "TIME '{iso}'",
    Kind.TIMESTAMP: "TIMESTAMP '{iso}'",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ '{iso}+00:00'",
}

# An `EnsembleSyntax.within` in plain SQL.
BOUND_IN_SUBQUERY = "(SELECT {body}\nFROM (SELECT\n{named}\n) AS {name})"


def create_table_with(clause: str) -> str:
    """A `TableSyntax.create` in which this clause gives the table its comment."""
    return f"{{verb}} TABLE {{name}}{{options}} {clause} AS\nSELECT\n{{items}}\nFROM {{source}}"


def swap_by_renaming(target: str) -> tuple[str, ...]:
    """A `TableSyntax.swap` for an engine with no transactions.

    `target` is the attribute of a `TableName` that may follow RENAME TO.
    """
    return (
        "CREATE TABLE IF NOT EXISTS {old.sql} AS SELECT * FROM {new.sql} LIMIT 0",
        "DROP TABLE IF EXISTS {spare.sql}",
        f"ALTER TABLE {{old.sql}} RENAME TO {{spare.{target}}}",
        f"ALTER TABLE {{new.sql}} RENAME TO {{old.{target}}}",
        # This does nothing, unless the last statement failed and the client went on.
        "CREATE TABLE IF NOT EXISTS {old.sql} AS SELECT * FROM {spare.sql}",
        "DROP TABLE {spare.sql}",
    )


def ascii_lower(name: str) -> str:
    """Lower the case of ASCII letters only, as DuckDB and SQLite do to compare names."""
    return name.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")


def backslash_escapes(template: str) -> dict[str, str]:
    """Escapes for a backslash and the control characters. `template` takes a code point."""
    return by_code(CONTROLS, template) | {"\\": r"\\", "\n": r"\n", "\r": r"\r"}


def by_code(characters: str, template: str) -> dict[str, str]:
    """Escapes that write each of the characters by its code point."""
    return {character: template.format(ord(character)) for character in characters}
