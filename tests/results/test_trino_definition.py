"""Definitions with properties, which the memory connector's tables do not have."""

import pytest

from sqltree.results.tables.trino_definition import Definition

SHOWN = """\
   id integer NOT NULL COMMENT 'a, b) WITH (',
   "it's ""x"" COMMENT y" ROW(a decimal(9, 2), b varchar),
   at timestamp(3) with time zone WITH ( unit = 'ms' )
)
COMMENT 'WITH (nothing)'
WITH (
   format = 'PARQUET',
   {},
   partitioning = ARRAY['day(at)','bucket(id, 4)']
)"""


def test_a_copy_differs_only_in_its_changed_columns_and_its_directory():
    location = "location = 's3://lake/bank/sqltree_0123456789ab_result1-5f0e'"
    definition = Definition.parse(SHOWN.format(location))
    assert not definition.has_chosen_location
    types = {
        '"id"': "bigint",
        '"leaf"': "integer",
        '"it\'s ""x"" COMMENT y"': "date",
        '"at"': "time",
    }
    assert definition.spell_copy(types) == (
        "(id bigint NOT NULL COMMENT 'a, b) WITH (', "
        '"it\'s ""x"" COMMENT y" date, '
        "at time WITH ( unit = 'ms' ), \"leaf\" integer) "
        "WITH (format = 'PARQUET', partitioning = ARRAY['day(at)','bucket(id, 4)'])"
    )


@pytest.mark.parametrize("name", ["location", "external_location", "data_location"])
def test_a_location_of_the_users_own_is_told_apart(name):
    assert Definition.parse(SHOWN.format(f"{name} = 's3://lake/scores'")).has_chosen_location
