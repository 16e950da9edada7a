import itertools
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from sqltree.display.dot import to_dot
from sqltree.display.notebook import bundle
from sqltree.display.plots import plot_importances, plot_tree
from sqltree.errors import InputError, SqltreeError
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Target
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from tests.support.random_models import model_of, random_model

AWKWARD = r'$a_$ <b>&lt; "\N'
LETTERS = Target("letter", Kind.STRING, tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))


def stump(split, name="x", kind=Kind.FLOAT):
    return model_of([Feature(name, kind)], [split, (1.0,), (3.0,)])


def chain(depth):
    levels = [item for at in range(depth) for item in (ThresholdSplit(0, at, False), (1.0,))]
    return model_of([Feature("n", Kind.INTEGER)], [*levels, (2.0,)])


def words(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def svg_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("on_small_axes", [False, True])
def test_no_boxes_or_words_overlap_or_leave_the_picture(on_small_axes):
    model = random_model(3, leaves=60, target=LETTERS)
    figure = plot_tree(model, ax=Figure((9, 5), dpi=300).subplots() if on_small_axes else None)
    FigureCanvasAgg(figure).draw()
    (ax,) = figure.axes
    boxes = [p.get_window_extent() for p in ax.patches if isinstance(p, FancyBboxPatch)]
    texts = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) > 10
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    for extent in (*boxes, *texts):
        assert all(ax.bbox.contains(*corner) for corner in extent.corners())
    for text, box in itertools.product(texts, boxes):
        if box.contains(*text.corners().mean(axis=0)):
            assert box.x0 < text.x0 < text.x1 < box.x1


@pytest.mark.parametrize(
    ("split", "kind", "test", "edges"),
    [
        (ThresholdSplit(0, 7, True), Kind.INTEGER, "x ≤ 7", ["1 yes, or missing", "2 no"]),
        (ThresholdSplit(0, 0.1 + 0.2, False), Kind.FLOAT, "x ≤ 0.3", ["1 yes", "2 no, or missing"]),
        (
            CategorySplit(0, ("a",), False, True),
            Kind.STRING,
            "x = 'a'",
            ["2 yes", "1 no, or missing"],
        ),
        (MissingSplit(0), Kind.FLOAT, "x is missing", ["2 yes", "1 no"]),
    ],
)
def test_each_answer_leads_to_its_child(split, kind, test, edges):
    model = stump(split, kind=kind)
    dot = to_dot(model)
    assert f'0 [label="{test}\\n' in dot
    assert [" ".join(edge) for edge in re.findall(r'0 -> (\d) \[label="(.*)"', dot)] == edges

    places = {text.get_text(): text.get_position()[0] for text in plot_tree(model).axes[0].texts}
    for child, answer in (edge.split(" ", 1) for edge in edges):
        assert 0 < places[answer] - places[f"#{child} · 1 row"] < 50


def test_a_deep_tree_is_cut_and_the_picture_says_so():
    shown = words(plot_tree(chain(3000)))
    assert "2,995 leaves below" in shown
    assert any("depth 6" in text and "hide 2,995" in text for text in shown)
    assert not any("hide" in text for text in words(plot_tree(chain(20), max_depth=20)))
    assert to_dot(chain(3000)).count("->") == 6000


def test_long_names_and_lists_are_cut():
    categories = tuple(f"{number:03}" * 50 for number in range(250))
    figure = plot_tree(stump(CategorySplit(0, categories, True, True), "n" * 500, Kind.STRING))
    assert "248 more}" in " ".join(words(figure))
    assert figure.get_figwidth() < 8


@pytest.mark.parametrize("plot", [plot_tree, plot_importances])
def test_files_are_svg_or_png_by_suffix_and_names_stay_text(plot, tmp_path):
    model = stump(MissingSplit(0), AWKWARD)
    for name in ("a.svg", "b.svg", "c.PNG"):
        plot(model, tmp_path / name)
    assert AWKWARD in svg_texts((tmp_path / "a.svg").read_bytes())
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    assert (tmp_path / "c.PNG").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text_in_graphviz():
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    dot = to_dot(stump(MissingSplit(0), AWKWARD)).encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True).stdout
    assert AWKWARD in svg_texts(svg)


def test_the_chart_ranks_the_features_and_counts_those_it_leaves_out():
    features = [Feature(f"f{index}", Kind.FLOAT) for index in range(25)]
    levels = [item for at in reversed(range(22)) for item in (MissingSplit(at), (1.0,))]
    (ax,) = plot_importances(model_of(features, [*levels, (2.0,)])).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"f{21 - n}" for n in range(20)]
    assert ax.patches[0].get_width() == pytest.approx(23 / sum(range(2, 24)))
    assert re.search("2 more .* 3 features with none", ax.get_xlabel())


@pytest.mark.parametrize("plot", [plot_tree, plot_importances])
def test_a_tree_of_one_leaf_is_drawn(plot):
    assert plot(chain(0))._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tree.jpg", {}, "ends in .png or .svg"),
        ("absent/tree.png", {}, "there is no directory"),
        ("tree.png", {"max_depth": -1}, "max_depth must be"),
        ("tree.svg", {"max_depth": 600}, "1,201 nodes"),
        ("tree.png", {"ax": Figure((900, 900)).subplots()}, "too large for PNG"),
        ("tree.png", {"ax": "left"}, "ax must be"),
    ],
)
def test_a_refusal_leaves_no_file(name, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plot_tree(chain(600), tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_pyplot_and_the_settings_are_left_alone(tmp_path):
    script = (
        "import sys, matplotlib\n"
        "from sqltree.display.plots import plot_importances, plot_tree\n"
        "from tests.support.random_models import random_model\n"
        "before = dict(dict.items(matplotlib.rcParams))\n"
        "for plot in (plot_tree, plot_importances): plot(random_model(0, leaves=3), sys.argv[1])\n"
        "assert dict(dict.items(matplotlib.rcParams)) == before\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "tree.svg"], check=True)


def test_a_notebook_gets_a_picture():
    shown = bundle(stump(MissingSplit(0), AWKWARD))
    assert AWKWARD in shown["text/plain"]
    assert AWKWARD in svg_texts(shown["image/svg+xml"].encode())


def test_without_matplotlib_a_notebook_gets_html_and_a_plot_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    model = stump(MissingSplit(0), AWKWARD)
    assert AWKWARD in "".join(ElementTree.fromstring(bundle(model)["text/html"]).itertext())
    with pytest.raises(SqltreeError, match="pip install matplotlib"):
        plot_tree(model)
