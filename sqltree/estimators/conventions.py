"""scikit-learn's conventions for parameters, without scikit-learn."""

import inspect
from typing import Any, Self

from sqltree.errors import InputError, suggest


class Parameterized:
    """An object whose `__init__` stores each keyword argument, unchanged, under the same name."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: slot.default for name, slot in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters as they were given. None holds an estimator, so `deep` has no effect."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters. Their values are checked by the next `fit`."""
        known = self._defaults()
        for name in parameters:
            if name not in known:
                raise InputError(
                    f"{name!r} is not a parameter of {type(self).__name__}; {suggest(name, known)}"
                )
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}"
            for name, value in sorted(self.get_params().items())
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"
