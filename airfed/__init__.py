"""An SDR-ready physical-layer testbed for over-the-air computation and federated learning.

Names are imported when first used, so that the command line starts without PyTorch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "orchestrator.running": ("run",),
    "studies.checking": ("check",),
    "studies.sweeping": ("sweep",),
    "results.report": ("report",),
    "studies.replaying": ("replay",),
    "results.result": ("Result", "Sweep"),
    "orchestrator.cluster.processes": ("Listen",),
    "core.errors": ("InputError", "RunError"),
    "phy.setup": ("Setup",),
    "phy.frame": ("Window",),
    "core.sources": ("File",),
    "phy.arrays": ("pack", "unpack"),
    "phy.schemes.base": ("Scheme", "DeviceView", "ServerView", "Truth"),
    "phy.channels.base": ("Channel",),
    "phy.channels.grid": ("GridChannel",),
    "phy.channels.taps": ("TapChannel", "Paths"),
    "nodes.radios.base": ("FrontEnd", "Radio", "Status"),
    "nodes.radios.emulated": ("Emulated", "EmulatedRadio"),
    "nodes.radios.live": ("LiveFrontEnd", "LiveRadio"),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"airfed has no {name!r}")
    return getattr(import_module(f"airfed.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
