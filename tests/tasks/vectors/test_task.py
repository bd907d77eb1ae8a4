import numpy as np
import pytest
from support import vectors

import airfed
from airfed.tasks.vectors.csv_file import read_table

VALUES = np.random.default_rng(0).uniform(0.5, 3, (3, 50))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, VALUES.mean(0)),
        ({"weights": [1, 0, 3]}, (VALUES[0] + 3 * VALUES[2]) / 4),
        ({"function": "weighted-sum", "weights": [2, -1, 0.5]}, [2, -1, 0.5] @ VALUES),
        ({"function": "geometric-mean"}, VALUES.prod(0) ** (1 / 3)),
        ({"function": "rms"}, np.sqrt((VALUES**2).mean(0))),
        ({"function": "polynomial", "coefficients": [1, 0, -2]}, (1 - 2 * VALUES**2).sum(0)),
    ],
)
def test_functions_are_computed_over_the_air(run, tmp_path, keys, expected):
    result = run(
        {
            "rounds": 1,
            "task": vectors(tmp_path, VALUES, **keys),
            "scheme": "inversion",
            "channel": {"kind": "awgn", "snr_db": 80},
        }
    )
    np.testing.assert_allclose(result.estimates[0], expected, atol=5e-3)
    assert result.summary["mse"] == pytest.approx(((result.estimates[0] - expected) ** 2).mean(), rel=0.05)


def test_a_file_may_hold_each_rounds_values(run, tmp_path):
    values = np.arange(24.0).reshape(4, 2, 3)
    np.testing.assert_allclose(run({"task": vectors(tmp_path, values), "scheme": "ideal"}).estimates, values.mean(1))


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
    (path := tmp_path / "readings.csv").write_bytes(text.encode())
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
    (path := tmp_path / "readings.csv").write_bytes(content)
    with pytest.raises(airfed.InputError, match=reason):
        read_table(path)


@pytest.mark.parametrize(
    ("values", "keys", "reason"),
    [
        (np.array([[1, np.inf]]), {}, r"inf at \[0, 1\]"),
        (np.array([[np.nan, 1]]), {}, "not finite"),
        (np.ones(3), {}, "shape"),
        (np.ones((2, 2), complex), {}, "real numbers"),
        (np.ones((2, 2)), {"devices": 3}, "2 rows"),
        (np.ones((2, 2, 2)), {"rounds": 3}, "holds only 2"),
    ],
)
def test_unusable_arrays_are_refused(run, tmp_path, values, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run({"task": vectors(tmp_path, values)} | keys)


def test_a_function_that_overflows_fails_the_run(run):
    with pytest.raises(airfed.RunError, match="not finite"):
        run({"task": {"kind": "vectors", "function": "geometric-mean", "mean": 20}, "channel": {"snr_db": -40}})
