"""Getting the model to the devices over the air."""

from collections import Counter
from collections.abc import Sequence

from torch import Tensor

from airfed.nodes.device import DownlinkCsi
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.uplink import ATTEMPTS
from airfed.phy.arrays import packed_elements
from airfed.phy.downlink import AnalogDownlink, Scales
from airfed.phy.segments import Segment
from airfed.phy.window import Window


def send_model(downlink: AnalogDownlink, air: Air, model: Tensor, devices: list[int]) -> dict[int, Tensor]:
    """The copy of each device that has heard all of it. One that has not sits the round out."""
    scales = Scales.of(model, air.scenario.task.broadcast_parts(air.scenario, len(model)), air.scenario)
    copies: dict[int, Tensor] = {}
    for segment in downlink.segments(len(model), air.scenario):
        heard = _send_segment(air, segment, scales, devices)
        copies = {device: segment.put(own, copies.get(device)) for device, own in heard.items()}
        devices = list(copies)
    return copies


def _send_segment(air: Air, segment: Segment, scales: Scales, devices: list[int]) -> dict[int, Tensor]:
    """A spoiled one is repeated, without the devices that keep spoiling it."""
    faults = Counter[int]()
    failures = 0
    while devices and failures < ATTEMPTS:
        try:
            ready = list(air.beacon(devices, pilots=True)) if air.scenario.csi == "estimated" else devices
            if not ready:
                break
            window = air.schedule.model(ready, packed_elements(segment.count))
            hearing = [(segment, scales, csi) for csi in _oracle_csi(air, window)]
            return dict(zip(ready, air.downlink(window, (segment, scales), hearing), strict=True))
        except SpoiledError as spoiled:
            faults.update(spoiled.devices)
            devices = [device for device in devices if air.may_go_on(device, faults[device])]
            air.cluster.record("server", "discarded a downlink", f"{len(devices)} devices remain")
            if not spoiled.devices:
                failures += 1
    return {}


def _oracle_csi(air: Air, window: Window) -> Sequence[DownlinkCsi | None]:
    if air.scenario.csi == "estimated":
        return [None] * len(window.devices)
    gains: Tensor = air.cluster.ask("emulator", "downlink_gains", window)
    return [DownlinkCsi(own, air.scenario.channel.noise) for own in gains]
