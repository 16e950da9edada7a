"""The report and a notebook's evaluation: what they hold, and that names stay text."""

import base64
from datetime import date
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree import InputError
from sqltree.display import page

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

NAME, VALUE = '<script>$a_$"x</script>', "<img src=x>$^$"
RNG = np.random.default_rng(0)
KIND = RNG.random(2_500) < 0.5
SIGNAL = KIND + RNG.normal(size=2_500)
TABLE = pa.table(
    {
        NAME: np.where(KIND, VALUE, "plain"),
        "years": RNG.uniform(1, 2, 2_500),
        "<i>": np.where(SIGNAL > 0.5, "<u>yes", "<u>no"),
        "claims": RNG.poisson(1 + KIND),
    }
)


class Page(HTMLParser):
    """The tags, the text, and the text of the charts."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.charts = set(), "", {}
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.text += " " * (tag != "span")
        attributes = dict(attrs)
        assert "href" not in attributes
        if "src" in attributes:
            svg = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            self.charts[attributes["alt"]] = " ".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += data


def test_a_trees_report_has_every_part_from_one_pass_over_a_stream(tmp_path):
    tree = sqltree.DecisionTreeClassifier(features=[NAME]).fit(TABLE, "<i>")
    reference = TABLE.filter(~KIND).to_reader()
    tree.report(TABLE.to_reader(900), tmp_path / "report.html", reference=reference, by=NAME)
    html = (tmp_path / "report.html").read_text("utf-8")
    found = Page(html)
    assert not found.tags & {"script", "link", "a", "i", "u"}
    assert list(found.charts) == [
        "ROC curve",
        "Gains",
        "Calibration",
        "Importances",
        NAME,
        "The tree",
    ]
    assert VALUE in found.charts[NAME]
    assert NAME in found.charts["Importances"]
    rate = (SIGNAL[KIND] > 0.5).mean()
    for expected in (
        "Model report: <i>",
        f"AUC {tree.evaluate(TABLE).auc:.4f} 0.5000",
        "as many rows here as the model was trained on",
        f"has categories that the reference lacks, in {KIND.mean():.1%} of the new rows: '{VALUE}'",
        "a random sample of 2,000 of the 2,500 rows",
        f"{VALUE} {KIND.sum():,} {rate:.1%} {rate:.1%}",
        f"'<u>yes' {rate:.1%} {KIND.mean():.1%} {rate:.1%}",
    ):
        assert expected in found.text


def test_a_model_with_exposure_has_residuals_and_no_tree(tmp_path):
    model = sqltree.GradientBoostingRegressor(
        n_estimators=2, loss="poisson", exposure="years", features=[NAME]
    )
    model.fit(TABLE, "claims").report(TABLE[:500], tmp_path / "report.html")
    found = Page((tmp_path / "report.html").read_text("utf-8"))
    assert list(found.charts) == ["Residuals", "Gains", "Calibration", "Loss", "Importances", NAME]
    assert "Share of exposure" in found.charts["Gains"]
    assert "over all 500 rows" in found.text
    assert "Drift" not in found.text


def test_a_notebook_shows_the_labels_that_are_missed_or_else_falls_back_to_text(monkeypatch):
    x = np.arange(40)[:, None] // 4
    tree = sqltree.DecisionTreeClassifier().fit(x, x[:, 0])
    evaluation = tree.evaluate(x, np.where(np.arange(40) == 0, 7, x[:, 0]))
    found = Page(evaluation._repr_html_())
    assert list(found.charts) == ["ROC curve", "Gains", "Calibration"]
    assert "most often taken for 7 80.0% 100.0% 0" in found.text
    monkeypatch.setattr(page, "find_spec", lambda name: None)
    assert evaluation._repr_html_() is None
    with pytest.raises(ImportError, match="pip install matplotlib jinja2"):
        tree.report(x, "report.html", y=x[:, 0])


def test_a_failure_leaves_no_file(tmp_path):
    tree = sqltree.DecisionTreeClassifier(features=[NAME]).fit(TABLE, "<i>")
    with pytest.raises(InputError, match=r"ends in \.html"):
        tree.report(TABLE, tmp_path / "report.pdf")
    with pytest.raises(InputError, match="in the reference"):
        tree.report(TABLE, tmp_path / "report.html", reference=TABLE.drop_columns(NAME))
    assert not list(tmp_path.iterdir())


def report_of(model, rows, tmp_path, **options):
    model.report(rows, tmp_path / "report.html", **options)
    return Page((tmp_path / "report.html").read_text("utf-8"))


def test_the_training_charts_go_on_after_the_best_round(tmp_path):
    settings = {"features": ["years", NAME], "learning_rate": 0.5}
    first = sqltree.GradientBoostingClassifier(n_estimators=30, **settings).fit(TABLE[:300], "<i>")
    model = sqltree.GradientBoostingClassifier(n_iter_no_change=20, scoring="auc", **settings)
    model.fit(TABLE[:300], "<i>", X_val=TABLE[300:600], init_model=first)
    charts = report_of(model, TABLE[:100], tmp_path).charts
    assert "Training loss Validation loss" in " ".join(charts["Loss"].split())
    for name in ("Loss", "Validation AUC"):
        assert f"Best round, {model.n_estimators_}" in charts[name]
        rounds = [
            int(tick) for tick in charts[name].partition("Round")[0].split() if tick.isdigit()
        ]
        assert min(rounds) >= 25 and max(rounds) > model.n_estimators_


def test_the_last_day_of_the_calendar_is_reported_on(tmp_path):
    days = pa.array([date(2024, 1, 1), date(2024, 6, 1), date.max] * 20)
    table = pa.table({"ends": days, "y": [1.0, 2.0, 5.0] * 20})
    tree = sqltree.DecisionTreeRegressor().fit(table, "y")
    found = report_of(tree, table, tmp_path, reference=table, by="ends")
    assert "9999-12-31" in found.charts["ends"]
    assert "bias:" not in found.text


def test_a_quantile_is_judged_by_its_coverage(tmp_path):
    table = pa.table({"kind": KIND, "y": SIGNAL})
    model = sqltree.GradientBoostingRegressor(
        n_estimators=5, learning_rate=0.5, loss="quantile", quantile=0.9
    )
    predicted = model.fit(table, "y").predict(table)
    covered = predicted >= SIGNAL
    evaluation = model.evaluate(table)
    assert evaluation.coverage == pytest.approx(covered.mean())
    assert evaluation.bands["coverage"].to_pylist() == pytest.approx(
        [covered[KIND].mean(), covered[~KIND].mean()]
    )
    assert "should cover" not in report_of(model, table, tmp_path).text
    found = report_of(model, table, tmp_path, y=SIGNAL + 1)
    assert f"cover {(predicted >= SIGNAL + 1).mean():.1%} of the targets" in found.text
    assert list(found.charts)[:2] == ["Coverage", "Gains"]


def test_a_regression_that_is_always_too_low_is_said_to_be(tmp_path):
    table = pa.table({"kind": KIND, "y": 20 * SIGNAL})
    tree = sqltree.DecisionTreeRegressor().fit(table, "y")
    assert tree.evaluate(table, 20 * SIGNAL + 5).bias == pytest.approx(-5)
    found = report_of(tree, table, tmp_path, y=20 * SIGNAL + 5)
    assert "bias: they are 5.0000 too low" in found.text


def test_the_page_is_about_the_label_and_the_threshold(tmp_path):
    is_bad = SIGNAL > 2
    tree = sqltree.DecisionTreeClassifier().fit(KIND[:, None], np.where(is_bad, "bad", "good"))
    rows, y = KIND[:, None], np.where(SIGNAL > 1.5, "bad", "good")
    assert "This page is about 'good'" in report_of(tree, rows, tmp_path, y=y).text
    found = report_of(tree, rows, tmp_path, y=y, label="bad", threshold=0.08)
    assert "This page is about" not in found.text
    assert "for label bad at a threshold of 0.08" in found.text
    assert f"Recall {KIND[y == 'bad'].mean():.3f}" in found.text
    assert "probability of label bad is too low" in found.text
    assert f"'bad' {is_bad[KIND].mean():.1%}" in found.text
    assert "predict 'bad'" in found.charts["The tree"]
