"""``python -m benchmarks [SECTION...]`` prints Markdown tables. Run it on an idle machine."""

import argparse

from airfed.core import process
from benchmarks import (
    beamforming,
    channel,
    explain,
    features,
    learning,
    many_devices,
    radios,
    rounds,
    scale,
    symbols,
    testbed,
)

SECTIONS = {
    "learning": learning,
    "channel": channel,
    "rounds": rounds,
    "radios": radios,
    "scale": scale,
    "features": features,
    "beamforming": beamforming,
    "symbols": symbols,
    "many_devices": many_devices,
    "testbed": testbed,
    "explain": explain,
}


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_section(name):
    section = SECTIONS[name]
    print(f"\n### {name.replace('_', ' ').capitalize()}\n")
    print_row(section.HEADER)
    print_row(["---"] * len(section.HEADER))
    for row in section.rows():
        print_row(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    process.take_over()
    for name in parser.parse_args().sections or SECTIONS:
        print_section(name)
