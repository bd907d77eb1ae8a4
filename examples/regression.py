"""Twelve weather stations learn one model of tomorrow's lowest and highest temperature. Each keeps its own records."""

import numpy as np

import airfed

STATIONS = 12
DAYS = 200
NOISE = 0.5
"""In °C. No forecast can have a lower RMS error."""


def records():
    """Made-up days: the inputs are today's temperature, cloud and wind, and each station has its own climate."""
    random = np.random.default_rng(0)
    stations = np.repeat(np.arange(STATIONS), DAYS)
    temperature = random.normal(stations, 4)
    cloud, wind = random.uniform(size=(2, len(stations)))
    swing = 6 * (1 - cloud) * (1 - wind / 2)
    inputs = np.stack([temperature, cloud, wind], 1)
    targets = np.stack([temperature - swing, temperature + swing], 1) + random.normal(0, NOISE, (len(stations), 2))
    test = np.arange(len(stations)) % 5 == 0
    return inputs[~test], targets[~test], inputs[test], targets[test], stations[~test]


def within_a_degree(outputs, targets):
    return ((outputs - targets).abs() < 1).float().mean()


SCENARIO = {
    "rounds": 30,
    "task": {
        "dataset": f"{__file__}:records",
        "normalize": "standard",
        "partition": "by-device",
        "model": "mlp",
        "loss": "mse",
        "metrics": ["rmse", "r2", f"{__file__}:within_a_degree"],
        "algorithm": {"kind": "fedavg", "lr": 0.01, "batch_size": 16},
    },
    "scheme": {"kind": "reed", "chips": 4},
    "channel": {"kind": "rayleigh", "snr_db": 10},
}

if __name__ == "__main__":
    result = airfed.run(SCENARIO, in_process=True)
    for name in result.task_columns:
        print(f"{name}: {result.metrics[name][0]:.3f} after one round, {result.summary[name]:.3f} at the end")
    print(f"Report: {result.folder / 'report.html'}")
