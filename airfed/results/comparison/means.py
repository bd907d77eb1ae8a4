"""Each case's metrics and costs, as means over its seeds."""

from collections.abc import Sequence

from airfed.results.comparison.sheet import HEADINGS, Sheet, mean_text, with_ends
from airfed.results.figures.groups import Runs, group_name, points_of, results_of
from airfed.results.measures import over_seeds
from airfed.results.table import Table

CAPTION = (
    "Means ± their 95% intervals, which come from the seeds, or with one seed from any trials. A task's metrics are "
    "final, errors are over all rounds, and costs are totals."
)


def means(runs: Runs, metrics: Sequence[str]) -> Sheet:
    costs = [cost for cost in HEADINGS if any(result.has(cost) for result in results_of(runs))]
    columns = list(dict.fromkeys((*metrics, *costs)))
    sheet = Sheet(CAPTION, Table(["Case", "Seeds", *(HEADINGS.get(name, name) for name in columns)], []))
    for labels, results in points_of(runs):
        found = {name: over_seeds(results, name) for name in columns}
        sheet.table.rows.append([group_name(labels), str(len(results)), *map(mean_text, found.values())])
        record = labels | {"seeds": len(results)}
        for name, mean in found.items():
            record |= with_ends(name, mean)
        sheet.records.append(record)
    return sheet
