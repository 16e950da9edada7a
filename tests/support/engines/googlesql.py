"""GoogleSQL's reference implementation, which has BigQuery's dialect but none of its limits.

It only evaluates queries. So tables are kept here, and a statement that defines a table or a view
is first checked by its parser, and then stands for its query.
"""

import ctypes
import datetime
import functools
import re
from decimal import Decimal
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc

from tests.support.engines.base import Engine, driver, has_clock, null_where, to_microseconds
from tests.support.engines.literals import as_text

_COMMENT = r"(?:/\*.*?\*/\s*)?"
_NAME = r"(?:`?\w+`?\.)?`?(\w+)`?"
_OPTIONS = r"(?: OPTIONS \(.*?'\))?"
_CREATE = re.compile(
    rf"(?s){_COMMENT}CREATE (OR REPLACE )?(?:TABLE|VIEW) {_NAME}{_OPTIONS} AS\s(.*)"
)
_DROP = re.compile(rf"(?s){_COMMENT}DROP (?:TABLE|VIEW) (IF EXISTS )?{_NAME}")
_EPOCH = datetime.date(1970, 1, 1)


@functools.cache
def compiled():
    """The library. Wasmtime takes a minute to compile it from WebAssembly, and caches that."""
    module = driver("zetasql.core.wasm_client")
    config = module.Config()
    config.cache = True
    config.cranelift_opt_level = "none"
    with mock.patch.object(module, "Config", lambda: config):
        client = module.WasmClient(driver("zetasql.wasi").get_wasm_path())

    def address(offset):
        return ctypes.addressof(client.memory.data_ptr().contents) + offset

    # Its own methods copy one byte at a time.
    client.write_bytes = lambda at, data: ctypes.memmove(address(at), data, len(data))
    client.read_bytes = lambda at, size: ctypes.string_at(address(at), size)
    return client


class GoogleSQL(Engine):
    """Every table is in the dataset `schema`, and can be named without it."""

    dialect = "bigquery"
    double = "FLOAT64"
    schema = "dataset"
    max_rows = 100

    def __init__(self):
        self._client = compiled()
        self._service = driver("zetasql.wasi._pb2.zetasql.local_service.local_service_pb2")
        self._tables = {}
        self._zone = "UTC"
        wanted = self._service.LanguageOptionsRequest(maximum_features=True)
        options = type(self._service.ParseRequest().options)
        self._language = self._call("GetLanguageOptions", wanted, options)
        self._language.product_mode = "PRODUCT_EXTERNAL"
        self._language.enabled_language_features.extend(
            ["FEATURE_ANNOTATION_FRAMEWORK", "FEATURE_COLLATION_SUPPORT"]
        )
        self._language.ClearField("supported_statement_kinds")

    def close(self):
        self._tables.clear()

    def quote(self, name):
        return "`" + _escaped(name) + "`"

    def run(self, sql):
        sql = sql.rstrip().removesuffix(";")
        if not (found := _CREATE.fullmatch(sql) or _DROP.fullmatch(sql)):
            rows = self._evaluate(sql).content.table_data.row
            return [tuple(map(_python_value, row.cell)) for row in rows]
        request = self._service.ParseRequest(sql_statement=sql, options=self._language)
        self._call("Parse", request, self._service.ParseResponse)
        is_lenient, name, *query = found.groups()
        assert is_lenient or (name in self._tables) != bool(query), name
        if query:
            self._tables[name] = self._evaluate(*query)
        else:
            self._tables.pop(name, None)
        return []

    def tables(self):
        return set(self._tables)

    def storable(self, column):
        if column.type == pa.uint64():
            return null_where(pc.greater_equal(column, pa.scalar(2**63, pa.uint64())), column)
        return to_microseconds(column) if has_clock(column) else column

    def create(self, name, table):
        """Each column is an array of texts, which is far quicker to analyze than rows are."""
        arrays = (
            ", ".join("NULL" if text is None else f"'{_escaped(text)}'" for text in as_text(column))
            for column in table.columns
        )
        columns = (
            f"CAST(ARRAY<STRING>[{array}][OFFSET(place)] AS {_type_name(field.type)}) "
            f"AS {self.quote(field.name)}"
            for array, field in zip(arrays, table.schema, strict=True)
        )
        places = f"UNNEST(GENERATE_ARRAY(0, {len(table) - 1})) AS place"
        self._tables[name] = self._evaluate(f"SELECT {', '.join(columns)} FROM {places}")

    def type_of(self, expression, name):
        return self.run(f"SELECT typeof({expression}) FROM {name}")[0][0]

    def set_time_zone(self, hours):
        self._zone = f"Etc/GMT{-hours:+d}"  # these names count westward

    def _evaluate(self, sql):
        request = self._service.EvaluateQueryRequest(sql=sql)
        request.options.language_options.CopyFrom(self._language)
        request.options.default_timezone = self._zone
        catalog = request.simple_catalog
        catalog.builtin_function_options.language_options.CopyFrom(self._language)
        for name, stored in self._tables.items():
            # BigQuery takes `dataset`.`table` for one name, which a catalog here cannot.
            request.sql = re.sub(rf"`?{self.schema}`?\.(?=`?{name}\b)", "", request.sql)
            if name in sql:
                table = catalog.table.add(name=name)
                for column in stored.prepared.columns:
                    table.column.add(name=column.name, type=column.type)
                request.table_content[name].CopyFrom(stored.content)
        return self._call("EvaluateQuery", request, self._service.EvaluateQueryResponse)

    def _call(self, method, request, response):
        return self._client.call_grpc_func(f"ZetaSqlLocalService_{method}", request, response)


def _escaped(text):
    return "".join(each if each.isalnum() else f"\\U{ord(each):08x}" for each in text)


def _type_name(kind):
    if pa.types.is_timestamp(kind):
        return "TIMESTAMP" if kind.tz else "DATETIME"
    names = {
        pa.types.is_time: "TIME",
        pa.types.is_date: "DATE",
        pa.types.is_decimal: "BIGNUMERIC",
        pa.types.is_integer: "INT64",
        pa.types.is_floating: "FLOAT64",
        pa.types.is_boolean: "BOOL",
    }
    return next((name for is_kind, name in names.items() if is_kind(kind)), "STRING")


def _python_value(cell):
    """Results of other types come back as their messages, which can be compared."""
    if (field := cell.WhichOneof("value")) is None:
        return None
    value = getattr(cell, field)
    if field == "bignumeric_value":
        return Decimal(f"{int.from_bytes(value, 'little', signed=True)}e-38")
    return _EPOCH + datetime.timedelta(value) if field == "date_value" else value
