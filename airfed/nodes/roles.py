"""Building the nodes of a process, and starting their logs."""

from pathlib import Path

from airfed.core.access import Access
from airfed.core.validation import validate
from airfed.nodes.config import AttackConfig, EmulatorConfig, NodeConfig, StationConfig
from airfed.nodes.device import Device
from airfed.nodes.emulator import Emulator
from airfed.nodes.radios.recording import Recorder
from airfed.nodes.server import Server
from airfed.nodes.transport.ports import Port
from airfed.phy.resource_grid import MapperCache

Node = Device | Server | Emulator


def create(
    names: list[str], config: NodeConfig, port: Port, recordings: Path, mappers: MapperCache, access: Access
) -> dict[str, Node]:
    """The nodes of one role. They know their config and nothing else, also in the orchestrator's own process."""
    if names == ["emulator"]:
        return {"emulator": Emulator(validate(EmulatorConfig, config.keys, access), port, mappers)}
    station = validate(StationConfig, config.keys, access)
    attacking = validate(AttackConfig, config.attack, access)
    attackers = set(attacking.attackers)
    nodes: dict[str, Node] = {}
    for name in names:
        radio = station.radio.open(name, station, port)
        if station.records(name):
            radio = Recorder(radio, recordings, name, station)
        if name == "server":
            nodes[name] = Server(station, radio, config.tables, mappers)
        else:
            index = int(name.removeprefix("device-"))
            attack = attacking.attack if index in attackers else None
            nodes[name] = Device(station, radio, index, config.tables, mappers, attack)
    return nodes


def start_logs(folder: Path, names: list[str], first_line: str) -> Path:
    """Begin the logs of one process, and give the one that takes its output. Earlier logs are kept apart."""
    for name in names:
        log = folder / f"{name}.log"
        if log.exists():
            with (folder / f"{name}.earlier.txt").open("ab") as earlier:
                earlier.write(log.read_bytes())
        text = f"{first_line}\n"
        if name != names[0]:
            text += f"shares its process with {names[0]}\n"
        log.write_text(text)
    return folder / f"{names[0]}.log"
