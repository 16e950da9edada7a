"""The `sqltree` command: a thin front over the estimators. Its help imports no engine."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import sqltree
from sqltree.cli.analyse import dependence, explain, report
from sqltree.cli.calibrate import calibrate
from sqltree.cli.check import check
from sqltree.cli.export import export
from sqltree.cli.flags import StrictCommand, expand_groups
from sqltree.cli.importing import import_model
from sqltree.cli.monitor import compare, drift, evaluate
from sqltree.cli.score import predict
from sqltree.cli.show import show
from sqltree.cli.signals import stopping_on_signals
from sqltree.cli.sql import sql
from sqltree.cli.train import train
from sqltree.display.text import visible
from sqltree.errors import SqltreeError, SqltreeWarning, each_warning_once
from sqltree.masking import mask_secrets

# Typer does not export it, and has it from click or from a copy of click, by its release.
_UsageError: Any = typer.BadParameter.__base__


@contextmanager
def _masking_usage_errors() -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        error.message = mask_secrets(error.message)
        raise


class _Commands(TyperGroup):
    """Typer prints a usage error by itself, and repeats the arguments in it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _masking_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _masking_usage_errors():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    help="Train decision trees where the data lives, and score with them in SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain text, so that brackets in a user's words are never markup
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    train, evaluate, compare, calibrate, predict, export, show, explain, dependence, drift, report,
    check,
):  # fmt: skip
    app.command(cls=StrictCommand)(each_warning_once()(expand_groups(command)))
app.command("import", cls=StrictCommand)(expand_groups(import_model))
app.command(cls=StrictCommand)(sql)  # each of its fits has warnings of its own


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"sqltree {sqltree.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Typer takes the flags that come before a command from this signature."""


def main() -> None:
    """Run a command. Typer itself exits with 130 on Ctrl-C, and quietly if a pipe closes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Exported SQL must hold the model's very strings, whatever the locale and the platform.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    warnings.showwarning = lambda message, *_, **__: _report("warning", message)
    warnings.simplefilter("default", SqltreeWarning)
    try:
        with stopping_on_signals():
            app(prog_name="sqltree")
    except (SqltreeError, OSError) as error:
        _report("error", error)
        sys.exit(1)


def _report(severity: str, message: object) -> None:
    line = " ".join(part.strip() for part in str(message).splitlines() if part.strip())
    print(f"{severity}: {visible(mask_secrets(line))}", file=sys.stderr)
