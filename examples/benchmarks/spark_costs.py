"""A local Spark session, and what each phase of a fit in it costs.

The costs are from the event log, where Spark records every task. "Results" is what tasks sent to
the driver, each with a few kB of metrics.
"""

import json
import logging
import os
from collections import Counter, defaultdict
from pathlib import Path

from pyspark.sql import SparkSession

MEASURES = ("Passes", "Tasks", "Shuffled MB", "Stored MB", "Results kB")


class Phases(logging.Handler):
    """When each phase of a fit ended, in milliseconds, and how long it took."""

    def __init__(self) -> None:
        super().__init__()
        self.ends: dict[str, float] = {}
        self.seconds: dict[str, float] = {}

    def listen(self) -> None:
        logger = logging.getLogger("sqltree.fit")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        phase, _, duration = record.getMessage().partition(": ")
        seconds = float(duration.removesuffix(" s"))
        if phase.startswith("Round"):
            phase, seconds = "Rounds", seconds + self.seconds.get("Rounds", 0)
        self.ends[phase] = record.created * 1000
        self.seconds[phase] = seconds

    def at(self, moment: float) -> str | None:
        return next((phase for phase, end in self.ends.items() if moment <= end), None)


def start(events: str, memory: str, cores_per_task: int = 1) -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": memory,
        "spark.task.cpus": str(cores_per_task),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events,
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.logBlockUpdates.enabled": "true",
    }
    return SparkSession.builder.master("local[*]").config(map={**settings}).getOrCreate()


def costs(log: Path, phases: Phases, since: float, rows: int) -> dict[str, Counter[str]]:
    """By phase. A pass is a scan that gives as many rows as the table has."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    phase = None
    for event in map(json.loads, log.read_text().splitlines()):
        if event["Event"] == "SparkListenerJobStart":
            moment = event["Submission Time"]
            phase = phases.at(moment) if moment >= since else None
        elif phase and event["Event"] == "SparkListenerTaskEnd":
            task = event["Task Metrics"]
            shuffled = task["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            totals[phase].update({"Shuffled MB": shuffled / 1e6})
            totals[phase].update({"Tasks": 1, "Results kB": task["Result Size"] / 1e3})
        elif phase and event["Event"] == "SparkListenerStageCompleted":
            sums = event["Stage Info"]["Accumulables"]
            sizes = {int(s["Value"]) for s in sums if s.get("Name") == "number of output rows"}
            totals[phase]["Passes"] += rows in sizes
        elif phase and event["Event"] == "SparkListenerBlockUpdated":
            block = event["Block Updated Info"]
            level = block["Storage Level"]
            if block["Block ID"].startswith("rdd") and (level["Use Memory"] or level["Use Disk"]):
                stored = block["Memory Size"] + block["Disk Size"]
                totals[phase].update({"Stored MB": stored / 1e6})
    return totals


def print_costs(totals: dict[str, Counter[str]], phases: Phases) -> None:
    totals["In all"] = sum(totals.values(), Counter())
    seconds = phases.seconds | {"In all": sum(phases.seconds.values())}
    print("\n| Phase | Seconds |", " | ".join(MEASURES), "|\n|---|" + "--:|" * (len(MEASURES) + 1))
    for phase, total in totals.items():
        figures = (f"{round(total[measure], 1):,}" for measure in MEASURES)
        print(f"| {phase} | {seconds[phase]:.1f} |", " | ".join(figures), "|")
