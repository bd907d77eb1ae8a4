"""Which reader a file needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airfed.core import array_files, matlab
from airfed.core.errors import InputError
from airfed.phy.channels.measured import arrays, deepmimo, quadriga
from airfed.phy.channels.measured.arrays import Stored
from airfed.phy.channels.measured.site import Direction, Site

MOST_NAMES = 8
"""Of a file's variables, in a message."""


@contextmanager
def opened(path: Path, direction: Direction | None, sample_rate: float) -> Iterator[Site]:
    """Its links can be read until the block ends. ``direction`` is the user's word, if any."""
    if path.suffix.lower() == ".mat":
        with matlab.variables(path) as variables:
            yield _from_matlab(variables, direction)
    elif array_files.is_npz(path):
        yield arrays.from_npz(path, direction)
    else:
        yield arrays.from_npy(path, sample_rate)


def _from_matlab(variables: dict[str, matlab.Value], direction: Direction | None) -> Site:
    if quadriga.wrote(variables):
        return quadriga.site(variables)
    if all(name in variables and variables[name].kind == "numbers" for name in ("a", "tau")):
        return _from_matlab_arrays(variables["a"], variables["tau"], direction)
    datasets = deepmimo.datasets(variables)
    if len(datasets) > 1:
        raise InputError(f"it has the DeepMIMO data sets {', '.join(datasets)}; save only one")
    if datasets:
        return deepmimo.site(*datasets.values())
    found = [f"{name} ({value.kind})" for name, value in list(variables.items())[:MOST_NAMES]]
    raise InputError(
        f"it has {', '.join(found) or 'no variable'}, and no channels that can be read outside MATLAB. Export them:\n"
        f"  from QuaDRiGa: {quadriga.EXPORT}\n"
        f"  from DeepMIMO, one scene at a time: {deepmimo.EXPORT}\n"
        "  as gains [devices, antennas, paths] and delays in seconds [devices, paths]: save('site.mat', 'a', 'tau')"
    )


def _from_matlab_arrays(a: matlab.Value, tau: matlab.Value, direction: Direction | None) -> Site:
    gains = Stored(a.shape, a.numbers)
    if gains.axes == 2 and tau.shape[1:] == (1,):
        gains = gains.with_axes_at(2)  # MATLAB has dropped the axis of the one path.
    return arrays.from_arrays(gains, Stored(tau.shape, tau.numbers), direction)
