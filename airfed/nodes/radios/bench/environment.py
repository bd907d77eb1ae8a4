"""Build the bench's SoapySDR module, and give processes the environment in which it is their only driver."""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import platformdirs
from pydantic import Field

from airfed.core.errors import InputError
from airfed.core.options import Options
from airfed.core.validation import validate

SOURCES = Path(__file__).parent
DEBIAN_PACKAGES = Path("/usr/lib/python3/dist-packages")
SHARED_MEMORY = Path("/dev/shm")
AIR_BYTES = 2**31
"""The most that the air can grow to: 32 MiB for each of 64 radios."""

# These are the safe parts of -ffast-math, which as a whole would change the arithmetic of the loading process.
FLAGS = (
    *("-std=c++17", "-O2", "-march=native", "-shared", "-fPIC", "-fvisibility=hidden"),
    *("-fopenmp-simd", "-fcx-limited-range", "-fno-math-errno", "-fno-trapping-math"),
)


class BenchSettings(Options):
    """What every radio on the bench is like. `bench_NAME=value` in one radio's `args` overrides NAME for it alone."""

    ppm: float = Field(20, ge=0, le=1000)
    """Each crystal's offset is drawn within plus or minus this. It acts on the carrier and on the sample clock."""
    offset_ppm: float | None = Field(None, ge=-1000, le=1000)
    """The exact offset, in place of a drawn one. A radio that is locked to the external reference has none."""
    latency: float | None = Field(None, ge=0, le=100_000)
    """Samples of delay in the transmit and receive filters together, half in each. By default, the model's own."""
    loss_db: float = Field(0, ge=-100, le=300)
    """Extra loss at the radio's antenna, so a link has that of both ends. 200 is an unplugged cable; -40 saturates."""
    multipath: bool = True
    """Whether links have echoes. A link has none, and its nominal gain exactly, if either end turns this off."""
    seed: int = Field(0, ge=0, lt=2**32)
    """With the radio's identity, this decides its crystal, epoch, phases and links."""
    buffer_ms: float = Field(100, ge=0)
    """Buffers hold at least this long, since the radios share one host's cores. 0 leaves the driver's own sizes."""
    unlocked: bool = False
    """Fault: the external reference does not lock."""
    no_pps: bool = False
    """Fault: no external pulse per second arrives."""
    fixed_rate: bool = False
    """Fault: the sample rate cannot be set, and reads back as it was."""
    true_rate_ratio: float = Field(1, ge=0.1, le=10)
    """Fault: the radio claims the rate that was set, and runs at this multiple of it."""
    no_time: bool = False
    """Fault: there is no hardware time, and there are no timestamps."""
    ignores_time: bool = False
    """Fault: bursts are sent at once, whatever their time."""
    drop_every: float | None = Field(None, ge=0)
    """Fault: seconds between lost packets of received samples; 0 is never. By default 5 on an X310, else never."""
    late_at: int = Field(0, ge=0)
    """Fault: the burst with this number, counted from 1, is reported late and dropped; 0 is none."""


@contextlib.contextmanager
def bench(settings: Mapping[str, object] = {}) -> Iterator[dict[str, str]]:
    """Make a private air that lasts as long as the block.

    SoapySDR loads its drivers once. A process that has used it without these variables keeps its real drivers, so
    give them to new processes.

    Args:
        settings: Keys of `BenchSettings`.

    Yields:
        Variables to add to a process's environment. With them, `driver=uhd`, `driver=lime` and `driver=bladerf` open
        simulated radios and no other module is loaded, so nothing transmits or searches the network.
    """
    chosen = validate(BenchSettings, dict(settings))
    cache = platformdirs.user_cache_path("airfed") / "bench"
    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache / ".lock"):
        bindings = _bindings(cache)
        module = _module(cache)
    with tempfile.TemporaryDirectory(prefix="airfed-bench-", dir=_memory_folder()) as air:
        yield bindings | {
            "SOAPY_SDR_ROOT": air,
            "SOAPY_SDR_PLUGIN_PATH": str(module.parent),
            "AIRFED_BENCH_AIR": air,
            "AIRFED_BENCH_START_NS": str(time.monotonic_ns()),
            "AIRFED_BENCH_SETTINGS": _as_args(chosen),
        }


def _as_args(settings: BenchSettings) -> str:
    """Every setting, so that the module needs no defaults of its own."""
    return ",".join(f"{name}={'none' if value is None else float(value)}" for name, value in settings)


def _memory_folder() -> Path | None:
    """Shared memory, unless it is as small as a container's: running out of it would kill the radios."""
    if os.access(SHARED_MEMORY, os.W_OK) and shutil.disk_usage(SHARED_MEMORY).free > AIR_BYTES:
        return SHARED_MEMORY
    return None


def _bindings(cache: Path) -> dict[str, str]:
    """A PYTHONPATH with Debian's bindings, and without Debian's other packages, which would hide this Python's."""
    if importlib.util.find_spec("SoapySDR"):
        return {}
    extension = f"_SoapySDR{importlib.machinery.EXTENSION_SUFFIXES[0]}"
    if not (DEBIAN_PACKAGES / extension).exists():
        raise InputError(
            f"the bench needs SoapySDR's bindings for Python {platform.python_version()}; "
            "install Debian's python3-soapysdr with --no-install-recommends, and use the Python that it is built for"
        )
    folder = cache / "bindings"
    folder.mkdir(exist_ok=True)
    for name in ("SoapySDR.py", extension):
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(DEBIAN_PACKAGES / name)
    paths = [str(folder), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _module(cache: Path) -> Path:
    """The compiled module, alone in its folder. It is built for one processor, and hosts may share a cache."""
    digest = hashlib.sha256(repr((FLAGS, platform.node(), platform.machine())).encode())
    for source in sorted(SOURCES.glob("*.[ch]pp")):
        digest.update(source.read_bytes())
    module = cache / digest.hexdigest()[:16] / "bench.so"
    if not module.exists():
        unfinished = cache / "unfinished.so"
        _compile(unfinished)
        module.parent.mkdir(exist_ok=True)
        unfinished.replace(module)
    return module


def _compile(target: Path) -> None:
    if not shutil.which("g++"):
        raise InputError("the bench needs a C++ compiler; install g++")
    command = ["g++", *FLAGS, str(SOURCES / "module.cpp"), "-lSoapySDR", "-o", str(target)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    if "fatal error: SoapySDR/" in result.stderr:
        raise InputError("the bench needs SoapySDR's headers; install libsoapysdr-dev")
    if result.returncode:
        raise InputError(f"the bench did not compile; it needs g++ 9 and SoapySDR 0.8 or later:\n{result.stderr}")
