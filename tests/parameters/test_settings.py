from dataclasses import FrozenInstanceError

import pytest

from sqltree.model.model import Method, Task
from sqltree.parameters.settings import parse_settings


@pytest.mark.parametrize("method", Method)
def test_settings_cannot_be_changed(method):
    settings = parse_settings(method, Task.REGRESSION, {"max_depth": 3})
    with pytest.raises(FrozenInstanceError):
        settings.max_depth = 4
    assert settings.max_depth == 3
