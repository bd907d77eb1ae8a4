"""Holding a scheme to its interface: what its class declares, and what its methods return."""

import math
from typing import Any, get_args

import torch
from torch import Tensor

from airfed.core.batching import Number, number, of_all, reciprocal
from airfed.core.errors import InputError, RunError, suggest
from airfed.phy.arrays import power_of
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.messages import AddressedPlan, NextExchange, Planned, delivered, sendable, stacked
from airfed.phy.schemes.views import DeviceView, ServerView, Tables, Truth
from airfed.phy.setup import Prior, Setup
from airfed.phy.window import COHERENT, Csi

MOST_EXCHANGES = 1000


def check_declarations(scheme: Scheme) -> None:
    """Refuse a scheme whose class says something that could not take effect."""
    if scheme.csi not in get_args(Csi):
        raise InputError(f"scheme: {scheme.kind} has csi = {scheme.csi!r}; {suggest(str(scheme.csi), get_args(Csi))}")
    if scheme.csi != "none" and not scheme.over_the_air:
        raise InputError(f'scheme: {scheme.kind} is not over the air, so it has no channel; give it csi = "none"')
    for flag in ("signs", "turns", "separable", "over_the_air"):
        if callable(getattr(scheme, flag)):
            raise InputError(f"scheme: {scheme.kind} has a method {flag}, which is the name of a flag; rename it")
    if isinstance(scheme.columns, str):
        raise InputError(f'scheme: the columns of {scheme.kind} must be a tuple, as in ("{scheme.columns}",)')


def trial_shape(scheme: Scheme, setup: Setup, length: int, tables: Tables, prior: Prior | None) -> tuple[int, int]:
    """The slots and elements that a device makes of its vector, if all have ones and unit links."""
    senders = setup.devices
    values = torch.full((length,), 1 / senders)
    shared: dict[str, Any] = {"setup": setup, "round": 1, "length": length, "tables": tables, "prior": prior}
    device = DeviceView(device=0, senders=senders, weight=1 / senders, link_power=1.0, **shared)
    links: dict[str, Any] = {"weights": [1 / senders] * senders, "link_powers": [1.0] * senders, "noise_power": 1.0}
    server = ServerView(devices=list(range(senders)), **links, **shared)
    if scheme.csi == "transmit":
        device.channel = torch.ones(1, 1, dtype=torch.complex64)
    if scheme.needs_covariance:
        server._covariance = torch.eye(setup.antennas, dtype=torch.complex128)
    if scheme.csi == "sounded":
        server.channel = torch.ones(senders, setup.antennas, 1, dtype=torch.complex64)
        server._blocks = torch.zeros(1, 1, dtype=torch.int64)
        device._blocks = server._blocks
    server.reports = [sendable(scheme.report(values, device), "report")] * senders
    scheme.select_senders(server)  # The plan may need what it leaves in the scratch.
    plan = AddressedPlan.of(scheme.plan(server), senders).parts(senders)[0]
    device.plan = delivered(plan)
    slots, elements = torch.atleast_2d(torch.as_tensor(scheme.encode(values, device))).shape
    return slots, elements


def planned(scheme: Scheme, view: ServerView) -> Planned:
    """All that the server decides before the payload. The view gains the selection and the plan."""
    selected = view._selected = _selection(scheme, view)
    if selected is not None and not of_all(selected).any():
        return Planned(AddressedPlan(), selected)
    plan = AddressedPlan.of(scheme.plan(view), len(view.devices))
    view.plan = plan.whole()
    return Planned(plan, selected, _burst_elements(scheme, view), _precoders(scheme, view))


def _selection(scheme: Scheme, view: ServerView) -> Tensor | None:
    """What `Scheme.select_senders` gives, as ``[senders]`` flags."""
    chosen = scheme.select_senders(view)
    if chosen is None:
        return None
    flags = stacked(chosen) if isinstance(chosen, list | tuple) else torch.as_tensor(chosen)
    if flags.dtype != torch.bool or flags.shape != (len(view.devices),):
        raise RunError(
            f"select_senders gave {flags.dtype} of shape {list(flags.shape)}; give true or false for each of the "
            f"{len(view.devices)} senders, in the order of view.devices"
        )
    return flags


def _burst_elements(scheme: Scheme, view: ServerView) -> list[int] | None:
    """What `Scheme.burst_elements` gives, for each sender. It is 0 for one that is not selected."""
    given = scheme.burst_elements(view)
    if given is None:
        return None
    if scheme.csi in COHERENT or not scheme.over_the_air:
        raise RunError(
            'burst_elements needs a scheme that is over the air with csi = "none", "sum" or "each"; '
            "give a later exchange its shape in airfed.NextExchange"
        )
    elements = torch.as_tensor(given)
    shapes = [(), (len(view.devices),)] if scheme.turns else [()]
    if elements.shape not in shapes or elements.is_floating_point() or (elements < 0).any():
        raise RunError(f"burst_elements gave {given}; give a whole number, or with turns = True one for each sender")
    elements = elements * view.selected
    if not elements.any():
        raise RunError("burst_elements leaves no sender anything to send")
    return elements.tolist()


def _precoders(scheme: Scheme, view: ServerView) -> Tensor | None:
    """What `Scheme.precoders` gives, as complex64."""
    factors = scheme.precoders(view)
    if factors is None:
        return None
    factors = factors.to(torch.complex64)
    senders = len(view.devices)
    subcarriers = view.setup.ofdm.subcarriers
    if factors.shape not in ((senders, 1), (senders, subcarriers)):
        raise RunError(f"precoders gave the shape {list(factors.shape)}, not [{senders}, 1 or {subcarriers}]")
    powers = power_of(factors)
    most = powers.amax(1)
    if not of_all((powers.amin(1) > 0.999 * most) & (most < 1.001)).all():
        raise RunError("precoders must give each sender one magnitude on all subcarriers, above 0 and at most 1")
    return factors


def decoded(scheme: Scheme, grid: Tensor, view: ServerView) -> Tensor | NextExchange:
    """What `Scheme.decode` gives for ``[antennas, slots, elements]``. An estimate is the selected senders' mean."""
    outcome = scheme.decode(grid, view)
    if isinstance(outcome, NextExchange):
        return _next_exchange(outcome, view)
    if not hasattr(outcome, "__len__"):
        raise RunError(f"decode gave {outcome!r}, not {view.length} real values or an airfed.NextExchange")
    estimate = torch.as_tensor(outcome)
    if estimate.shape != (view.length,) or estimate.is_complex():
        raise RunError(f"decode gave {estimate.dtype} of shape {list(estimate.shape)}, not {view.length} real values")
    if view._selected is None or scheme.signs:
        return estimate.float()
    return estimate.float() * reciprocal(selected_weight(view))


def selected_weight(view: ServerView) -> Number:
    if view._selected is None:
        return 1.0
    return number((stacked(view.weights) * view.selected).sum())


def own_metrics(scheme: Scheme, view: ServerView) -> dict[str, Number]:
    """What `Scheme.decode` has put in ``view.metrics``."""
    if undeclared := sorted(view.metrics.keys() - set(scheme.columns)):
        raise RunError(
            f"view.metrics holds {', '.join(undeclared)}, which would be lost; "
            f"give the scheme's class columns = {(*scheme.columns, *undeclared)}"
        )
    return {name: as_number(value) for name, value in view.metrics.items()}


def theory(scheme: Scheme, view: ServerView, truth: Truth) -> Number:
    """What `Scheme.theory` gives, for the selected senders' mean; NaN if it gives nothing."""
    error = scheme.theory(view, truth)
    return math.nan if error is None else as_number(error) * reciprocal(selected_weight(view)) ** 2


def as_number(value: Any) -> Number:
    return number(value.double().reshape(())) if isinstance(value, Tensor) else float(value)


def fitted(grid: Tensor, shape: tuple[int, int], origin: str) -> Tensor:
    """A device's grid as complex64 ``[slots, elements]``, if it is flat or has that shape."""
    if grid.shape != shape:
        long_axes = tuple(size for size in grid.shape if size > 1)
        is_flat_or_whole = len(long_axes) <= 1 or long_axes == shape
        if grid.numel() != shape[0] * shape[1] or not is_flat_or_whole:
            raise RunError(f"{origin} gave a grid of {list(grid.shape)}, and the frame has {list(shape)}")
        grid = grid.reshape(shape)
    return grid if grid.dtype == torch.complex64 else grid.to(torch.complex64)


def _next_exchange(asked: NextExchange, view: ServerView) -> NextExchange:
    if view.exchange + 1 >= MOST_EXCHANGES:
        raise RunError(f"decode has asked for {MOST_EXCHANGES} exchanges in one round; return the estimate at last")
    shape = asked.shape
    if shape is not None:
        sizes = torch.as_tensor(shape)
        if sizes.shape != (2,) or sizes.is_floating_point() or (sizes < 1).any():
            raise RunError(f"NextExchange has the shape {shape}; give the slots and the elements, each at least 1")
        shape = tuple(sizes.tolist())
    return NextExchange(sendable(asked.broadcast, "the broadcast of NextExchange"), shape)
