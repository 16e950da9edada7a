import pytest

from sqltree.errors import InputError
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.matching import check_fields
from sqltree.model.tree import MissingSplit
from tests.support.random_models import model_of

NUMBERS = {Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL}


def model_using(kind):
    features = [Feature("unused", Kind.DATE), Feature("income", kind)]
    return model_of(features, [MissingSplit(1), (0.0,), (1.0,)])


@pytest.mark.parametrize("trained", Kind)
def test_only_numbers_stand_in_for_each_other(trained):
    for found in (*Kind, None):
        field = Field("income", found, "its type")
        if found is trained or {trained, found} <= NUMBERS:
            assert check_fields(model_using(trained), [field]) == {1: field}
        else:
            with pytest.raises(InputError, match=f"'income' is of type its type.*{trained}"):
                check_fields(model_using(trained), [field])


def test_a_column_without_values_fits_any_kind():
    model = model_using(Kind.DATE)
    assert check_fields(model, [Field("income", None, "null")])[1].is_untyped
    assert check_fields(model, [Field("income", Kind.FLOAT, "double")], lambda _: True)[
        1
    ].is_untyped


def test_a_misspelt_column():
    with pytest.raises(InputError, match=r"'income'.*did you mean 'INCOME'"):
        check_fields(model_using(Kind.FLOAT), [Field("INCOME", Kind.FLOAT, "double")])
