"""Finding the Spark session to work in, or starting a local one."""

import os
import shutil
from typing import TYPE_CHECKING

from sqltree.engines.resources import Resources
from sqltree.errors import EngineError, InputError, warn

if TYPE_CHECKING:
    from pyspark.sql import Column, SparkSession

_MIN_MEMORY = 512 * 1000**2  # Spark refuses to start with much less
_JAVA_ADVICE = "install Java 17 or later, and put it on PATH or set JAVA_HOME"
# Each says that spark-submit or a Connect server, and not sqltree, decides where Spark runs.
_LAUNCHER_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE")
_LOCAL_SETTINGS = {
    "spark.app.name": "sqltree",
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.codegen.cache.maxEntries": "2000",  # a level's classes overflow the default 100
}


def require_pyspark() -> None:
    try:
        import pyspark  # noqa: F401
    except ImportError:
        raise EngineError(
            "Spark needs pyspark, which is not installed; install sqltree with its `spark` extra"
        ) from None


def active_session() -> "SparkSession | None":
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def column_of(sql: str, name: str) -> "Column":
    """A model's SQL as a Column, which PySpark can make only in an active session."""
    require_pyspark()
    from pyspark.sql.functions import expr

    if active_session() is None:
        raise InputError(
            "a Spark Column needs a session, and none is active; start one first, "
            "or export text with to_sql(dialect='spark')"
        )
    return expr(sql).alias(name)


def is_classic(spark: "SparkSession") -> bool:
    """Whether its JVM is within reach, which a Spark Connect server's is not."""
    return hasattr(spark, "_jsparkSession")


def find_session(own: "SparkSession | None", resources: Resources) -> "SparkSession":
    """The data's `own` session, else the active one, else a new one that is left running."""
    spark = own or active_session() or _start(resources)
    for parameter, (key, value) in _resource_settings(resources).items():
        if spark.conf.get(key, None) != value:
            warn(
                f"{parameter} has no effect on a Spark session that is already running; "
                f"leave it out, and set {key} when the session starts"
            )
    return spark


def _start(resources: Resources) -> "SparkSession":
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    if any(variable in os.environ for variable in _LAUNCHER_VARIABLES):
        return SparkSession.builder.getOrCreate()
    if resources.memory_limit and resources.memory_limit < _MIN_MEMORY:
        raise InputError(
            f"Spark needs a memory_limit of at least 512MB; got {resources.memory_limit:,} bytes"
        )
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=f"{home}/bin" if home else None):
        raise EngineError(f"Spark needs Java, and none was found; {_JAVA_ADVICE}")
    settings = _LOCAL_SETTINGS | dict(_resource_settings(resources).values())
    if resources.temp_directory:
        settings["spark.local.dir"] = str(resources.temp_directory)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        return SparkSession.builder.config(map={**settings}).getOrCreate()
    except PySparkRuntimeError as error:
        raise EngineError(f"Spark did not start; {_JAVA_ADVICE} ({error})") from None


def _resource_settings(resources: Resources) -> dict[str, tuple[str, str]]:
    """The setting of a local Spark that stands for each parameter that was given."""
    settings = {}
    if resources.memory_limit:
        settings["memory_limit"] = ("spark.driver.memory", f"{resources.memory_limit // 2**20}m")
    if resources.threads:
        settings["threads"] = ("spark.master", f"local[{resources.threads}]")
    return settings
