"""A scenario's interferers, as causes of its error."""

from airfed.phy.cause import Cause
from airfed.phy.interferers.base import LEAST_DB, LEAST_DBM, Interferer


def of_interferers(interferers: list[Interferer]) -> list[Cause]:
    """Each is turned down and not taken away, since the draws of the others follow from their places in the list."""
    causes = []
    for number, interferer in enumerate(interferers):
        key, least = ("power_db", LEAST_DB) if interferer.power_dbm is None else ("power_dbm", LEAST_DBM)
        path = f"interferers.{number}.{key}"
        name = "interference" if len(interferers) == 1 else f"interference from interferer {number}"
        remedy = f"{path}: raise the devices' power, or with several antennas turn on a scheme's key for interference"
        causes.append(Cause(name, {path: least}, remedy))
    return causes
