"""``python -m benchmarks [SECTION...]`` prints Markdown tables. Run it on an idle machine."""

import argparse

from benchmarks import channel, features, learning, rounds, scale

SECTIONS = {module.__name__.rpartition(".")[2]: module for module in (learning, channel, rounds, scale, features)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    for name in parser.parse_args().sections or SECTIONS:
        header = SECTIONS[name].HEADER
        print(f"\n### {name.capitalize()}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
        for row in SECTIONS[name].rows():
            print(f"| {' | '.join(row)} |", flush=True)
