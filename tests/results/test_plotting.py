"""Figures for a paper hold the right numbers, in the form that a publisher asks for."""

import csv
import io
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from made_results import HOSTILE, NAN, made_run, made_sweep
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import airfed
from airfed.results.figures.any_chart import any_chart
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.figures.saving import save_drawing
from airfed.results.sources import gather

T_OF_TWO = 12.7062047
"""Student's t at 0.975 with one degree of freedom."""


def lines_of(*sources, **axes):
    return any_chart(gather(sources).runs, **axes).lines


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Two cases at two SNRs. The seeds' errors are 1% below and above their mean."""
    grid = []
    for case, factor in (("_first", 1), (HOSTILE, 2)):
        for snr in (20, 10):
            mse = factor * 10 ** (-snr / 10)
            seeds = [{"mse": [mse * own] * 2, "theory_mse": mse, "energy": snr * factor} for own in (0.99, 1.01)]
            grid.append(({"case": case, "channel.snr_db": snr}, *seeds))
    return made_sweep(tmp_path_factory.mktemp("errors"), *grid)


def test_seeds_are_averaged_at_equal_cost_and_only_where_all_have_values(tmp_path):
    """Both gain 0.1 in accuracy for each second, but one has rounds that are twice as long, and starts higher."""
    quick = {"airtime": 1, "accuracy": 0.1 * np.arange(1, 8)}
    slow = {"airtime": 2, "accuracy": 0.02 + 0.2 * np.arange(1, 4)}
    (line,) = lines_of(made_sweep(tmp_path, ("a", slow, quick)), x="airtime")
    assert line.x.tolist() == [2, 3, 4, 5, 6]
    np.testing.assert_allclose(line.y, 0.01 + 0.1 * line.x)
    np.testing.assert_allclose(line.band, T_OF_TWO * 0.01)


def test_a_short_seeds_last_evaluation_is_not_taken_for_the_mean(tmp_path):
    sweep = made_sweep(tmp_path, ("a", {"accuracy": [NAN, 0.2, 0.3]}, {"accuracy": [NAN, 0.6, NAN, 0.8]}))
    (line,) = lines_of(sweep)
    assert (line.x.tolist(), line.y.tolist()) == ([2, 3], pytest.approx([0.4, 0.5]))


def test_single_rounds_give_a_point_and_a_free_link_a_level(tmp_path):
    dear = [{"airtime": airtime, "accuracy": accuracy} for airtime, accuracy in ((8, 0.5), (9, 0.7))]
    free = {"airtime": 0, "accuracy": [0.1, 0.9]}
    sweep = made_sweep(tmp_path, ("dear", *dear), ("cheap", {"accuracy": [0.1, 0.2]}), ("free", free))
    point, _, level = lines_of(sweep, x="airtime")
    assert (point.x.tolist(), point.y.tolist()) == ([9], [0.6])
    assert (level.x.tolist(), level.y.tolist()) == ([1, 9], [0.9, 0.9])


def test_one_metric_against_another_by_round_or_by_key(errors, tmp_path):
    (line,) = lines_of(made_run(tmp_path / "run", mse=[3, 1, 2, 5], accuracy=[0.1, 0.2, 0.3, NAN]), x="mse")
    assert (line.x.tolist(), line.y.tolist(), line.joined) == ([3, 1, 2], [0.1, 0.2, 0.3], False)
    _, total = lines_of(errors, x="energy", along="snr_db")
    _, per_round = lines_of(errors, x="energy_per_round")
    assert (total.x, per_round.x, total.y.tolist()) == ([40, 80], [20, 40], pytest.approx([0.2, 0.02]))


def test_single_runs_make_one_curve_along_a_key_only_if_they_are_otherwise_alike(tmp_path):
    runs = {"a": ("reed", 10, 1), "b": ("reed", 0, 2), "c": ("blind", 0, 3)}
    for name, (scheme, snr, mse) in runs.items():
        made_run(tmp_path / name, keys={"scheme": {"kind": scheme}, "channel": {"snr_db": snr}}, mse=mse)
    reed, blind = lines_of(*(tmp_path / name for name in runs), x="snr_db")
    assert (reed.label, reed.x, reed.y.tolist()) == ("a", [0, 10], [2, 1])
    np.testing.assert_array_equal(blind.y, [3, NAN])


def test_a_run_beside_a_sweep_is_placed_by_its_own_value_of_the_key(errors, tmp_path):
    *_, line = lines_of(errors, made_run(tmp_path / "run", keys={"channel": {"snr_db": 15}}, mse=7))
    assert line.x == [10, 15, 20]
    np.testing.assert_array_equal(line.y, [NAN, 7, NAN])


def test_the_rounds_of_one_training_run_give_no_band(tmp_path):
    sweep = made_sweep(tmp_path, *(({"devices": count}, {"mse": [3, 2, 1], "accuracy": 0.5}) for count in (2, 3)))
    assert np.isnan(lines_of(sweep, y="mse")[0].band).all()


def fonts_of(pdf):
    return set(re.findall(rb"/Subtype /(Type3|CIDFontType2)", pdf))


def test_a_figure_is_a_column_wide_has_no_type_3_font_and_its_data_beside_it(errors, tmp_path):
    callers = {"pdf.fonttype": 3, "ps.fonttype": 3, "savefig.bbox": "tight", "text.usetex": True, "font.size": 20}
    with matplotlib.rc_context(callers):
        figure = airfed.plot(errors, db=True, theory=True, x_label="$5", out=tmp_path / "new/error.pdf")
        figure.savefig(tmp_path / "own.pdf")
        figure.savefig(tmp_path / "own.eps")
        assert {key: matplotlib.rcParams[key] for key in callers} == callers
        assert matplotlib.rcParams["font.family"] == matplotlib.rcParamsDefault["font.family"]
    for name in ("new/error.pdf", "own.pdf"):
        pdf = (tmp_path / name).read_bytes()
        assert fonts_of(pdf) == {b"CIDFontType2"}
        assert b"/MediaBox [ 0 0 252 " in pdf
    assert set(re.findall(rb"/FontType (\d+) def", (tmp_path / "own.eps").read_bytes())) == {b"42"}

    with (tmp_path / "new/error.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["curve", "$5", "Mean squared error (dB)", "low", "high", "theory"]
    assert [row[0] for row in rows] == ["_first"] * 2 + [f"'{HOSTILE}"] * 2
    ends = 10 * np.log10(0.1 * (1 + np.array([-0.01, 0.01]) * T_OF_TWO))
    np.testing.assert_allclose(np.array(rows[0][1:], float), [10, -10, *ends, -10])
    (axes,) = figure.axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[10, -10], [20, -20]])
    assert [text.get_text().replace(r"\$", "$") for text in axes.get_legend().texts] == ["_first", HOSTILE, "theory"]


def test_a_reports_figure_has_no_type_3_font_and_its_data_beside_it(tmp_path):
    png = save_drawing(tmp_path, Chart("A b", HOSTILE, "x", "y", [Line("a", [1], np.array([-2.0]), np.array([0.5]))]))
    assert fonts_of(png.with_suffix(".pdf").read_bytes()) == {b"CIDFontType2"}
    assert (tmp_path / "a-b.csv").read_text().splitlines()[1] == "a,1,-2.0,-2.5,-1.5,"


def test_a_callers_file_of_many_pages_keeps_the_font_type_that_it_will_embed(errors):
    """Text that is drawn for another type takes two bytes a letter, and would come out garbled."""
    figure = airfed.plot(errors, only={"case": "_first"}, y_label="Error", width="page")
    file = io.BytesIO()
    with matplotlib.rc_context({"pdf.compression": 0}), PdfPages(file) as pages:
        pages.savefig(figure)
    assert re.search(rb"\[ \(E[r)]", file.getvalue())
    assert figure.get_figwidth() == 7.16


def test_curves_differ_in_colour_marker_and_dash_and_long_ones_have_few_markers():
    axes = Figure().add_subplot()
    x = np.arange(100.0)
    Chart("", "", "", "", [Line(str(index), x, x + index, marked=False) for index in range(8)]).draw(axes)
    looks = [(line.get_color(), line.get_marker(), str(line._unscaled_dash_pattern)) for line in axes.lines]
    assert [len(set(look)) for look in zip(*looks, strict=True)] == [8, 8, 8]
    assert len({point for line in axes.lines for point in line.get_markevery()}) == 64


def test_a_legend_that_would_cover_a_curve_stands_above_the_axes(tmp_path):
    zigzag = {"accuracy": [0, 1] * 10}
    sweep = made_sweep(tmp_path, ("a", zigzag), ("b", zigzag), ("c", None))
    with pytest.warns(UserWarning, match=r"did not finish \(1\)"):
        figure = airfed.plot(sweep, labels={"b": r"$\beta$"}, math=True)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert [text.get_text() for text in axes.get_legend().texts] == ["a", r"$\beta$"]
    assert axes.bbox.y1 <= axes.get_legend().get_window_extent().y0 < figure.bbox.y1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"y": "msee"}, "did you mean mse"),
        ({"x": "airtim"}, "did you mean airtime"),
        ({"x": "devices"}, "the same devices"),
        ({"x": "snr_db", "along": "case"}, "goes with a metric"),
        ({"only": {"snr_db": 5}}, "no finished run has 5"),
        ({"labels": ["one"]}, "each of the 2 curves"),
        ({"labels": {"first": "one"}}, "did you mean _first"),
        ({"db": True, "log": True}, "choose one"),
        ({"db_x": True}, "in decibels already"),
        ({"x": "case", "log_x": True}, "no numbers"),
        ({"y": "energy", "theory": True}, "no closed form"),
        ({"math": True}, "cannot be set"),
        ({"width": "wide"}, "column, page or a number"),
        ({"y_range": (0, 1)}, "above zero"),
        ({"legend": "top right"}, "--legend"),
        ({"out": "figure.jpg"}, "ends in .pdf"),
    ],
)
def test_what_cannot_be_drawn_is_refused(errors, options, reason):
    with pytest.raises(airfed.InputError, match=reason):
        airfed.plot(errors, **options)


def test_no_curve_is_dropped_in_silence(tmp_path):
    sweep = made_sweep(tmp_path, ("exact", {"mse": 0}), ("signs", {"sign_errors": 0.1}))
    with pytest.raises(airfed.InputError, match="signs has no values of mse"):
        airfed.plot(sweep)
    with pytest.raises(airfed.InputError, match="exact has no value above zero"):
        airfed.plot(sweep, only={"case": "exact"}, db=True)


def test_a_figure_replaces_only_an_earlier_one(errors, tmp_path):
    (tmp_path / "paper.pdf").write_text("mine")
    for out in (tmp_path / "paper", errors.folder / "sweep.pdf"):
        with pytest.raises(airfed.InputError, match="not part of a figure"):
            airfed.plot(errors, out=out)
    assert (tmp_path / "paper.pdf").read_text() == "mine"
    for y in ("mse", "energy"):
        airfed.plot(errors, y=y, legend="none", out=tmp_path / "figure.svg")
    assert "Energy" in (tmp_path / "figure.csv").read_text()


COMMANDS = """
import sys
from airfed.cli.commands import app

options = "--only case=_first --label Mine --db --width 3 --y-range -30 0".split()
app(["plot", sys.argv[1], *options], standalone_mode=False)
app(["compare", sys.argv[1], "--db", "--out=tables"], standalone_mode=False)
print(sorted({"torch", "pandas"} & sys.modules.keys()))
"""


@pytest.mark.slow
def test_the_commands_write_their_files_without_pytorch_or_pandas(errors, tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", COMMANDS, errors.folder], cwd=tmp_path, text=True)
    assert b"/MediaBox [ 0 0 216 " in (tmp_path / "figure.pdf").read_bytes()
    assert (tmp_path / "figure.csv").read_text().splitlines()[1].startswith("Mine,10,-10")
    assert re.search(rf"{re.escape(HOSTILE)}, snr_db=10 +mse \(dB\) +2 +3.01 ", printed)
    assert (tmp_path / "tables/differences.tex").exists()
    assert printed.endswith("[]\n")
