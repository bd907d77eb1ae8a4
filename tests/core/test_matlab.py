"""SciPy ships files that MATLAB itself wrote, and its reader is the reference for them."""

import struct
import tracemalloc
import zlib
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import psutil
import pytest
import scipy.io
from support import medium_of, response_of

import airfed
from airfed.core import matlab

BY_MATLAB = Path(scipy.io.matlab.__file__).parent / "tests/data"
WRITTEN = Path(__file__).parents[1] / "phy/channels/measured/written"


def assert_equal(value, expected):
    if expected.dtype.names:
        assert list(value.fields()) == list(expected.dtype.names)
        for name, field in value.fields().items():
            assert_equal(field, expected[name].item())
    elif expected.dtype == object:
        assert value.shape == expected.shape
        for cell, entry in zip(value.cells(), expected.ravel("F"), strict=True):
            assert_equal(cell, entry)
    elif expected.dtype.kind == "U":
        assert value.text() == expected.item()
    else:
        np.testing.assert_array_equal(value.numbers(), expected)


@pytest.mark.parametrize("version", ["6.5.1", "7.4"])
@pytest.mark.parametrize("name", ["3dmatrix", "complex", "minus", "cellnest", "emptycell", "structnest", "string"])
def test_files_that_matlab_wrote(name, version):
    path = BY_MATLAB / f"test{name}_{version}_GLNX86.mat"
    with matlab.variables(path) as variables:
        assert_equal(variables[f"test{name}"], scipy.io.loadmat(path)[f"test{name}"])


def test_a_file_of_version_7_3_that_matlab_wrote():
    with matlab.variables(BY_MATLAB / "testhdf5_7.4_GLNX86.mat") as variables:
        np.testing.assert_allclose(variables["testdouble"].numbers(), [np.arange(9) * np.pi / 4])


@pytest.mark.parametrize("name", ["object", "func", "sparse"])
def test_what_only_matlab_understands_is_an_object(name):
    with matlab.variables(BY_MATLAB / f"test{name}_7.4_GLNX86.mat") as variables:
        assert variables[f"test{name}"].kind == "object"


def as_version_7_3(path, fill):
    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def store(group, name, value):
    """Write what SciPy has read as MATLAB's -v7.3 would."""
    matlab_class = "double"
    if value.dtype.names:
        node, matlab_class = group.create_group(name), "struct"
        for field in value.dtype.names:
            store(node, field, value[field].item())
    elif value.dtype == object:
        heap = group.file.require_group("#refs#")
        references = [store(heap, str(len(heap)), entry).ref for entry in value.ravel("F")]
        node = group.create_dataset(name, data=np.reshape(references, value.shape[::-1]), dtype=h5py.ref_dtype)
        matlab_class = "cell"
    elif value.dtype.kind == "U":
        node, matlab_class = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value.item()])), "char"
    elif not value.size:
        node = group.create_dataset(name, data=np.uint64(value.shape))
        node.attrs["MATLAB_empty"] = np.uint8(1)
    elif value.dtype.kind == "c":
        node = group.create_dataset(name, data=np.rec.fromarrays([value.real.T, value.imag.T], names="real,imag"))
    else:
        node = group.create_dataset(name, data=value.T)
    node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return node


def taps_of(file, **keys):
    _, medium = medium_of(antennas=2, devices=2, channel={"kind": "file", "file": file, "noise_power": 0} | keys)
    return response_of(medium, [0])


@pytest.mark.parametrize(
    ("name", "keys"), [("deepmimo", {"users": [2, 1]}), ("quadriga", {"direction": "downlink", "snapshot": 1})]
)
def test_version_7_3_gives_the_same_channel(tmp_path, name, keys):
    def fill(file):
        for variable, value in scipy.io.loadmat(WRITTEN / f"{name}.mat").items():
            if variable.endswith(("dataset", "_Name", "_Coeffs", "_Delays")):
                store(file, variable, value)

    taps = taps_of(as_version_7_3(tmp_path / "site.mat", fill), base_station=1, **keys)
    assert taps.equal(taps_of(WRITTEN / f"{name}.mat", base_station=1, **keys))


def element(type_, content):
    return struct.pack("<II", type_, len(content)) + content + bytes(-len(content) % 8)


def array(array_class, shape, name, *body):
    preamble = element(6, struct.pack("<II", array_class, 0)) + element(5, np.int32(shape).tobytes()) + element(1, name)
    return element(14, preamble + b"".join(body))


def as_version_7(path, *arrays):
    packed = [zlib.compress(content, 1) for content in arrays]
    elements = b"".join(struct.pack("<II", 15, len(content)) + content for content in packed)
    path.write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM" + elements)
    return path


def unwritten(**options):
    def fill(file):
        for name in ("a", "tau"):
            file.create_dataset(name, dtype="f8", **options).attrs["MATLAB_class"] = np.bytes_("double")

    return fill


def test_sizes_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=20e6))
    nested = array(1, (1, 1), b"c", array(2, (1, 1), b"", element(5, b"\x01\0\0\0"), element(1, b"x" * 10**5)))
    (tmp_path / "other").write_bytes(bytes(32))
    reasons = {
        as_version_7(tmp_path / "cell.mat", array(1, (10**5, 10**4), b"c")): "cell array .* GB is free",
        as_version_7(tmp_path / "nested.mat", nested): "struct .* GB is free",
        as_version_7(tmp_path / "inflates.mat", array(1, (1, 1), b"c", bytes(15_000_000))): "variable c .* GB is free",
        as_version_7_3(tmp_path / "huge.mat", unwritten(shape=(10**9, 2, 2), chunks=True)): "GB is free",
        as_version_7_3(tmp_path / "users.mat", unwritten(shape=(1, 2, 10**10), chunks=True)): "do not fit",
        as_version_7_3(
            tmp_path / "chunk.mat", unwritten(shape=(1, 2, 2), maxshape=(None, 2, 2), chunks=(10**7, 2, 2))
        ): "GB is free",
        as_version_7_3(
            tmp_path / "external.mat", unwritten(shape=(1, 2, 2), external=tmp_path / "other")
        ): "not stored as MATLAB does it",
    }
    for file, reason in reasons.items():
        tracemalloc.start()
        try:
            with pytest.raises(airfed.InputError, match=f"channel.file: .*{reason}"):
                taps_of(file)
            assert tracemalloc.get_traced_memory()[1] < 5e6
        finally:
            tracemalloc.stop()


def test_a_damaged_file_is_refused_or_gives_the_same_channel(tmp_path):
    content = (WRITTEN / "deepmimo.mat").read_bytes()
    keys = {"users": [0, 3], "base_station": 1}
    whole = taps_of(WRITTEN / "deepmimo.mat", **keys)
    for place in range(0, len(content), 53):
        flipped = content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]
        for number, damaged in enumerate((content[:place], flipped)):
            path = tmp_path / f"{place}-{number}.mat"
            path.write_bytes(damaged)
            try:
                taps = taps_of(path, **keys)
            except airfed.InputError:
                continue
            assert taps.equal(whole)
