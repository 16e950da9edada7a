"""Fills the HTML templates. Jinja and matplotlib are optional, so they are imported on use."""

import base64
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from sqltree.display.plots import MissingExtraError
from sqltree.display.tables import html_text

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

_PIXELS_PER_INCH = 96


class Chart(NamedTuple):
    title: str
    note: str
    source: str
    """The picture itself, as a data URL."""
    width: int


def chart(figure: "Figure", title: str, note: str = "") -> Chart:
    """As an image, an SVG keeps its ids and styles to itself, and can run nothing."""
    from sqltree.display.drawing import figures

    content = base64.b64encode(figures.render(figure, "svg")).decode()
    width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
    return Chart(title, note, f"data:image/svg+xml;base64,{content}", width)


def missing_packages() -> list[str]:
    return [name for name in ("matplotlib", "jinja2") if find_spec(name) is None]


def check_installed() -> None:
    if missing := missing_packages():
        raise MissingExtraError(
            f"a report needs {' and '.join(missing)}; run `pip install {' '.join(missing)}`, "
            "or install sqltree with its extra `plot`"
        )


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader("sqltree.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["literal"] = lambda text: Markup(html_text(text))
    return environment
