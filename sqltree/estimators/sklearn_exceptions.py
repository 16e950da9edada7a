"""scikit-learn's NotFittedError where it is installed, and an equivalent elsewhere.

Importing scikit-learn takes a second, so import this module only when about to raise.
"""

from sqltree.errors import SqltreeError

try:
    from sklearn.exceptions import NotFittedError as _NotFitted
except ImportError:
    _NotFitted = ValueError


class NotFittedError(SqltreeError, _NotFitted, AttributeError):  # type: ignore[misc]
    """An estimator was used before `fit`. Being an AttributeError, it makes `hasattr` false."""
