"""A CSV file gives the right mean, or a doubt whose advice leads to it. In the files, ` / ` is a new line."""

import re

import numpy as np
import pytest
import yaml

import airfed
from airfed.tasks.vectors.csv_file import read_table

IDEAL = {"rounds": 1, "scheme": "ideal"}


@pytest.fixture
def mean_of(run, tmp_path):
    def mean_of(text, settings=()):
        path = tmp_path / "readings.csv"
        path.write_text(text.replace(" / ", "\n"))
        pairs = (setting.split("=") for setting in settings)
        overrides = {f"task.{key}": yaml.safe_load(value) for key, value in pairs}
        return run(IDEAL | {"task": {"kind": "vectors", "file": path}}, overrides).estimates[0]

    return mean_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2 / 3,4", [2, 3]),
        ("1,2,3 / 4,5,6", [2.5, 3.5, 4.5]),
        ("0,1,2 / 3,4,5", [1.5, 2.5, 3.5]),
        ("1,2 / 3,4 / 5,6", [3, 4]),
        ("1,2,3 / 2,4,6 / 3,6,9", [2, 4, 6]),
        ("0,0,0 / 0,0,0 / 0,0,0", [0, 0, 0]),
        ("1 / 2 / 3", [2]),
        ("0.0,1,2 / 0.5,1,2", [0.25, 1, 2]),
        ("x,y / 0,1 / 1.5,2.5", [0.75, 1.75]),
        ("name,x,y / A,1,2 / B,2,5", [1.5, 3.5]),
        ("Device,1,2,3 / a,1.5,2,7 / b,2.5,4,1", [2, 3, 4]),
        ("id,2020,2021 / 7,10,20 / 9,30,40", [20, 30]),
        ("sensor 1,sensor 2 / 20,5 / 21,7", [20.5, 6]),
        ("roof sensor,1.5,2.5 / cellar sensor,3.5,4.5", [2.5, 3.5]),
        ("mean temp,max,total load / 20,25,3 / 22,29,5", [21, 27, 4]),
        ("1.250\t2.500 / 3.750\t4.500", [2.5, 3.5]),
        ("1,250;2,5 / 3,750;4,5", [2.5, 3.5]),
        ("3,2,1 / 6,5,4", [4.5, 3.5, 2.5]),
        ("2040,1990 / 2010,2030", [2025, 2010]),
        ("P1,1.5 / P50,2 / P95,7", [3.5]),
        ("N,1.5 / SE,2 / W,7", [3.5]),
        ("x,y /  / 5,2 /  / 3,4 /  / 1,9", [3, 5]),
        ("5,2 /  / 3,4 / 1,9", [3, 5]),
        ("5,2 / 3,4 / # moved / 1,9", [3, 5]),
        ("5,2 / 3,4 /  / 1,9 / 3,1", [3, 4]),
    ],
)
def test_plain_files_need_no_key(mean_of, text, expected):
    np.testing.assert_allclose(mean_of(text), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("temp (C; mean),load / 20,5 / 22,7", [21, 6]),
        ('"temp; C","load\tkW" / 20,5 / 22,7', [21, 6]),
        ("Run; 5 March / temp,load / 20,5 / 22,7", [21, 6]),
        ('"hall; 1",20,5 / "hall; 2",22,7', [21, 6]),
        ("temp; C\tload, kW / 20\t5 / 22\t7", [21, 6]),
        ('"temp\n(C)",load / 20,5 / 22,7', [21, 6]),
        ("20,5\t / 22,7\t", [21, 6]),
        ("sep=; / 20,5 / 22,7", [21.6]),
        ("# id,x,y / 7,20,5 / 9,22,7", [21, 6]),
        ("temp,load / ,kW / 20,5 / 22,7", [21, 6]),
        ("name,x,y / sensor,1.5,2.5 / relay,3.5,4.5", [2.5, 3.5]),
        ("sensor / 1.5 / 2.5", [2]),
    ],
)
def test_headings_and_names_do_not_mislead(mean_of, text, expected):
    np.testing.assert_allclose(mean_of(text), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "advice", "expected"),
    [
        # Totals
        ("name,x,y / A,1,2 / B,3,4 / Total,4,6", ["skip_lines=[4]"], [2, 3]),
        ("name,x,y / A,1,2 / B,3,4 / Total,4,6", ["keep_lines=[4]"], [8 / 3, 4]),
        ("name,x,y / A,1,2 / B,3,4 / Razem,4,6", ["skip_lines=[4]"], [2, 3]),
        ("name,x,y / A,1,2 / B,3,4 / ,4,6", ["skip_lines=[4]"], [2, 3]),
        ("name,x,y / A,1,2 / B,3,4 / AVERAGE (all):,2,3", ["skip_lines=[4]"], [2, 3]),
        ("name,x,y / Both,4,6 / A,1,2 / B,3,4", ["skip_lines=[2]"], [2, 3]),
        ("1,2 / 3,4 /  / 4,6", ["skip_lines=[4]"], [2, 3]),
        ("3,2 / 1,4 / 4,6 / 2,3", ["skip_lines=[3]", "skip_lines=[3,4]"], [2, 3]),
        ("5,2 / 2,4 / 4,1 / 3.67,2.33", ["skip_lines=[4]"], [11 / 3, 7 / 3]),
        ("A,1.5 / B,3.25 / Z,4.75", ["skip_lines=[3]"], [2.375]),
        ("name,x,y,Total / A,1,2,3 / B,3,4,7", ["skip_columns=[4]"], [2, 3]),
        ("name,x,y,z / A,1,2,3 / B,3,4,7", ["keep_columns=[4]"], [2, 3, 5]),
        ("5,2,3.5 / 3,4,3.5", ["skip_columns=[3]"], [4, 3]),
        ("n,x,y,s / A,1,2,3 / B,3,4,7 / S,4,6,10", ["skip_lines=[4]", "skip_columns=[4]"], [2, 3]),
        *(
            (f"name,x / A,1.5 / B,3.5 / {name},1.41", ["skip_lines=[4]"], [2.5])
            for name in ("SD", "Std. deviation", "Std Error", "N", "Range", "95th percentile", "S.E.", "CV (%)", "P95")
        ),
        ("name,x / A,1.5 / B,3.5 / SD,1.41 / N,2", ["skip_lines=[5]", "skip_lines=[4,5]"], [2.5]),
        ("name,x / S,1.5 / W,3.5 / N,1", ["keep_lines=[4]"], [2]),
        # Row numbers
        ("client,x,y / 1,10.5,20.5 / 2,30.5,40.5", ["skip_columns=[1]"], [20.5, 30.5]),
        ("client,x,y / 1,10.5,20.5 / 2,30.5,40.5", ["keep_columns=[1]"], [1.5, 20.5, 30.5]),
        ("Device No,x,y / 17,10.5,20.5 / 4,30.5,40.5", ["skip_columns=[1]"], [20.5, 30.5]),
        ("Unnamed: 0,x,y / 0,10.5,20.5 / 1,30.5,40.5", ["skip_columns=[1]"], [20.5, 30.5]),
        ("Gerät,x,y / 1,10,20 / 2,30,40", ["skip_columns=[1]"], [20, 30]),
        ("# of unit,x,y / 1,10,20 / 2,30,40", ["skip_columns=[1]"], [20, 30]),
        ("1,10.5,20.5 / 2,30.5,40.5", ["skip_columns=[1]"], [20.5, 30.5]),
        (",clientId,x / 0,7,10 / 1,9,30", ["skip_columns=[2]"], [20]),
        ("x,y / 1,10,20 / 2,30,40", ["skip_columns=[1]"], [20, 30]),
        ("sensor,load / 1.5,2 / 2.5,4", ["keep_columns=[1]"], [2, 3]),
        ("client,x,y / 1,5,2 / 2,3,4 / Sum,8,6", ["skip_lines=[4]", "skip_columns=[1]"], [4, 3]),
        # Numeric headings
        ("0,1,2 / 10,20,30 / 30,40,50", ["skip_lines=[1]"], [20, 30, 40]),
        ("0,1 / 1.5,2.5 / 3.5,4.5", ["skip_lines=[1]"], [2.5, 3.5]),
        ("0,1 / 1.5,2.5 / 4.5,5.5", ["keep_lines=[1]"], [2, 3]),
        ("1,2,3 / 10,20,30 / 30,40,50", ["skip_lines=[1]"], [20, 30, 40]),
        ("Readings / 450,550,700 / 0.1,0.2,0.5 / 0.3,0.2,0.3", ["skip_lines=[2]"], [0.2, 0.2, 0.4]),
        ("city,2020,2021 / A,1500,2500 / B,1700,2300", ["skip_lines=[1]"], [1600, 2400]),
        ("Lab, hall, March / 0,1,2 / 1.5,2,7 / 2.5,4,1", ["skip_lines=[2]"], [2, 3, 4]),
        ("client,5,3 / a,1,2 / b,3,4", ["skip_lines=[1]"], [2, 3]),
        ("unit,1,2 / 1,10,20 / 2,30,40", ["skip_lines=[1]", "skip_columns=[1]"], [20, 30]),
        ("Country,2021,2020,2019 / FR,1.5,2,3 / DE,3.5,7,4", ["skip_lines=[1]"], [2.5, 4.5, 3.5]),
        ("2021,2020,2019 / 1.5,2,3 / 3.5,7,4", ["skip_lines=[1]"], [2.5, 4.5, 3.5]),
        ("2020,2010,2015 / 900,800,700 / 700,600,900", ["skip_lines=[1]"], [800, 700, 800]),
        ("Land,2021 / FR,1.5 / DE,3.5", ["skip_lines=[1]"], [2.5]),
        ("700,550,450 / 0.1,0.2,0.5 / 0.3,0.2,0.3", ["skip_lines=[1]"], [0.2, 0.2, 0.4]),
        ("Site,2.4,3.5,5.8 / A,-70,-72,-80 / B,-60,-66,-70", ["skip_lines=[1]"], [-65, -69, -75]),
        ("2.4,3.5,5.8 / -70,-72,-80 / -60,-66,-70", ["skip_lines=[1]"], [-65, -69, -75]),
        ("Mast,60,28 / A,-70,-72 / B,-60,-66", ["skip_lines=[1]"], [-65, -69]),
        # Names that look like headings
        ("sensor,1.5,2.5 / relay,3.5,4.5 / hub,5.5,6.5", ["keep_lines=[1]"], [3.5, 4.5]),
        ("sensor,1.5,2.5 / relay,3.5,4.5 / hub,5.5,6.5", ["skip_lines=[1]"], [4.5, 5.5]),
        ("sensor,0,1,2 / relay,4,5,8", ["keep_lines=[1]"], [2, 3, 5]),
        ("Node,1,2 / relay,3,4", ["keep_lines=[1]"], [2, 3]),
        # Marks
        ("1,200\t950 / 3,400\t850", ["decimal=point"], [2300, 900]),
        ("1,200\t950 / 3,400\t850", ["decimal=comma"], [2.3, 900]),
        ("1.200;950 / 3.400;850", ["decimal=comma"], [2300, 900]),
        ("1.200,5;2,5 / 3.400,5;3,5", ["decimal=comma"], [2300.5, 3]),
        ('"1,200",2.5 / "1,003,400",3.5', ["decimal=point"], [502300, 3]),
        ('"1,5","2,5" / "3,5","4,5"', ["decimal=comma"], [2.5, 3.5]),
        ("1\u202f200;2 / 3\u202f400;4", ["decimal=comma"], [2300, 3]),
        ("temp / 20,5 / 22,7", ["delimiter=semicolon"], [21.6]),
        ("temp / 20,5 / 22,7", ["delimiter=comma"], [21, 6]),
        ("1,050 / 3,400", ["delimiter=semicolon", "decimal=point"], [2225]),
        # Notes
        ("x,y,note / 5,2,fine / 3,4,", ["skip_columns=[3]"], [4, 3]),
        ("5,2 / 3,4 / Exported on Monday", ["skip_lines=[3]"], [4, 3]),
        ("name,a / A,1.5 / B,3.5 /  / Measured in,2021", ["skip_lines=[5]"], [2.5]),
        ("name,a / A,1.5 / B,3.5 / , / Year,2021 / Gain,20", ["skip_lines=[5,6]"], [2.5]),
        ("name,a / A,1.5 / B,3.5 /  / C,1", ["keep_lines=[5]"], [2]),
        ("Sample rate,1000 /  / A,1.5 / B,3.5", ["skip_lines=[1]"], [2.5]),
        # Numbers above the headings
        ("Sample rate,1000 /  / name,a / A,1.5 / B,3.5", ["skip_lines=[1]"], [2.5]),
        ("Rate,1000 / Gain,20 / name,a,b / A,1.5,2 / B,3.5,7", ["skip_lines=[1,2]"], [2.5, 4.5]),
        ("Rate,1000 / Operator,Ann / Gain,20 / name,a / A,1.5 / B,3.5", ["skip_lines=[1,2,3]"], [2.5]),
        ("Setting,Value / Rate,1000 /  / name,a / A,1.5 / B,3.5", ["skip_lines=[2]"], [2.5]),
        ("2021 / temp / 1.5 / 3.5", ["skip_lines=[1]"], [2.5]),
        ("A,1.5 / B,offline / C,3.5", ["keep_lines=[1]", "skip_lines=[2]"], [2.5]),
        ("name,a / A,1.5 / B,offline / C,3.5", ["skip_lines=[3]"], [2.5]),
        ("name,a / A,1.5 /  / name,a / B,3.5", ["skip_lines=[4]"], [2.5]),
    ],
)
def test_following_a_doubts_advice_gives_the_right_mean(mean_of, text, advice, expected):
    for step, setting in enumerate(advice):
        with pytest.raises(airfed.InputError, match=rf"line \d+.*task\.{re.escape(setting)}"):
            mean_of(text, advice[:step])
    np.testing.assert_allclose(mean_of(text, advice), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, shape: random.integers(0, 2, shape),
        lambda random, shape: random.integers(1, 6, shape),
        lambda random, shape: random.integers(0, 10, shape),
        lambda random, shape: random.integers(-100, 100, shape),
        lambda random, shape: random.integers(0, 5000, shape),
        lambda random, shape: random.normal(0, 1, shape).round(3),
        lambda random, shape: random.normal(-65, 8, shape).round(1),
        lambda random, shape: random.lognormal(0, 1, shape).round(2),
    ],
    ids=["bits", "grades", "digits", "signed", "counts", "normal", "dbm", "lognormal"],
)
def test_small_random_files_seldom_need_a_key(tmp_path, draw):
    random = np.random.default_rng(0)
    path = tmp_path / "random.csv"
    files = 1000
    refused = 0
    for _ in range(files):
        values = draw(random, random.integers((2, 1), (9, 7)))
        np.savetxt(path, values, "%g", delimiter=",")
        try:
            np.testing.assert_array_equal(read_table(path), values)
        except airfed.InputError:
            refused += 1
    assert refused < 0.01 * files


def test_a_stated_decimal_comma_parts_no_values(mean_of):
    np.testing.assert_allclose(mean_of("20,5 / 22,7", ["decimal=comma"]), [21.6], rtol=1e-6)


def test_the_number_with_a_thousands_separator_is_the_one_named(mean_of):
    with pytest.raises(airfed.InputError, match=r"line 2, column 2: the marks in '1\.250,5'"):
        mean_of("20,5;980 / 12,25;1.250,5")


def test_thousands_that_are_not_quoted_are_noticed(mean_of):
    with pytest.raises(airfed.InputError, match=r"line 1: 'city, people' has 2 headings for 3 columns"):
        mean_of("city,people / A,1,200 / B,3,400")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["skip_lines=[9]"], "task.skip_lines: .* no cells at 9"),
        (["keep_columns=[3]"], "task.keep_columns: .* no cells at 3"),
        (["skip_columns=[1,2]"], "task.skip_columns: .* leaves nothing"),
        (["skip_lines=[1]", "keep_lines=[1]"], "task.keep_lines: 1 is in skip_lines too"),
        (["skip_lines=[0]"], "task.skip_lines.0: 0 cannot be used"),
    ],
)
def test_keys_that_do_not_fit_the_file_are_refused(mean_of, settings, reason):
    with pytest.raises(airfed.InputError, match=reason):
        mean_of("1,2 / 3,4", settings)


@pytest.mark.parametrize("file", [None, "values.npy"])
@pytest.mark.parametrize(("key", "value"), [("delimiter", "tab"), ("decimal", "comma"), ("keep_lines", [1])])
def test_csv_keys_need_a_csv_file(run, file, key, value):
    with pytest.raises(airfed.InputError, match=f"task.{key}: .* is for a CSV file"):
        run({"task": {"kind": "vectors", "file": file, key: value}})


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,0.001\n-4,5,6",
        "\ufeff1.5,2,1e-3\r\n-4,5,6\r\n",
        "a,b,c\n\n1.5, 2, 1E-3\n,,\n-4,5,6\n\n",
        "Readings\nx;y;z\n1,5;2;0,001\n-4;5;6\n",
        "sep=;\n1.5;2;.001;\n-4;5;6;\n",
        '1.5\t2\t0.001\n"−4"\t5\t6\n',
        ",0,1,2\n0,1.5,2,0.001\n1,-4,5,6\n",
        "Device,t1,t2,t3\n7,1.5,2,0.001\n8,-4,5,6\n",
        "sensor,0,1,2\na,1.5,2,0.001\nb,-4,5,6\n",
        "# note\nroof,1.5,2,0.001\ncellar,-4,5,6\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    path = tmp_path / "readings.csv"
    path.write_bytes(text.encode())
    assert read_table(path).tolist() == [[1.5, 2, 0.001], [-4, 5, 6]]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"1,2\n3\n", "line 2, column 2: a value is missing"),
        (b"1,2\n3,nan\n", "line 2, column 2: 'nan' is not a finite"),
        (b"1,n/a\n3,4\n", "line 1, column 2"),
        (b"1.5;2,5\n", "'2,5'"),
        (b"#N/A,2\n3,4\n", "line 1, column 1"),
        (b"n/a,n/a\n3,4\n", "line 1, column 1"),
        (b"0,1,2\n0.5,1,2\n", "may be column numbers"),
        (b"1,5;2,5\n3.5;4.5\n", "line 1, column 1"),
        (b"a,b\n", "holds no numbers"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_csv_is_refused_with_its_line(tmp_path, content, reason):
    path = tmp_path / "readings.csv"
    path.write_bytes(content)
    with pytest.raises(airfed.InputError, match=reason):
        read_table(path)


@pytest.mark.parametrize("shape", [(200_000, 2), (2, 200_000)])
def test_long_and_wide_files_are_read(tmp_path, shape):
    values = np.random.default_rng(0).normal(size=shape).round(4)
    path = tmp_path / "large.csv"
    np.savetxt(path, values, "%.4f", delimiter=";")
    np.testing.assert_array_equal(read_table(path), values)
