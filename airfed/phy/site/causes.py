"""The noise of a link budget, as a cause of a run's error."""

from airfed.phy.cause import Cause
from airfed.phy.interferers import base as interferer
from airfed.phy.site.link_budget import MOST_DBM, LinkBudget


def noise(budget: LinkBudget, interferers: list[interferer.Interferer]) -> Cause:
    """No key lowers the thermal noise, so all transmitters are raised above it, as far as their keys go."""
    levels = {f"interferers.{number}.power_dbm": own.power_dbm or 0 for number, own in enumerate(interferers)}
    rise_db = min([MOST_DBM - budget.tx_power_dbm, *(interferer.MOST_DBM - level for level in levels.values())])
    without = {key: min(level + rise_db, interferer.MOST_DBM) for key, level in levels.items()}
    without["link_budget.tx_power_dbm"] = min(budget.tx_power_dbm + rise_db, MOST_DBM)
    return Cause("noise", without, "link_budget: raise tx_power_dbm, lower noise_figure_db, or shorten the links")
