"""The warning that scikit-learn's callers expect when an argument is reshaped.

Importing scikit-learn takes a second, so import this module only when about to warn.
"""

from sqltree.errors import SqltreeWarning

try:
    from sklearn.exceptions import DataConversionWarning as _Conversion
except ImportError:
    _Conversion = UserWarning


class DataConversionWarning(SqltreeWarning, _Conversion):  # type: ignore[misc]
    """An argument came in another shape than expected, and was converted."""
