"""What an axis is called, unless the user says."""

AXIS_LABELS = {
    "round": "Round",
    "time": "Time (s)",
    "accuracy": "Test accuracy",
    "loss": "Test loss",
    "mse": "Mean squared error",
    "mse_scheduled": "Mean squared error of all scheduled",
    "nmse": "Normalised mean squared error",
    "sign_errors": "Share of wrong signs",
    "participants": "Participants",
    "papr_db": "Peak-to-average power (dB)",
    "airtime": "Airtime per round (s)",
    "energy": "Energy per round and participant",
    "joules": "Radiated energy per round (J)",
    "latency": "Latency per round (s)",
    "total_airtime": "Total airtime (s)",
    "total_energy": "Total energy per device",
    "total_joules": "Total radiated energy (J)",
    "total_latency": "Total latency (s)",
    "channel.snr_db": "SNR (dB)",
    "devices": "Devices",
    "antennas": "Antennas",
    "case": "Case",
    "scheme": "Scheme",
}
LOGARITHMIC = ("mse", "mse_scheduled", "nmse")
"""The metrics that get a logarithmic axis by default."""


def axis_label(name: str) -> str:
    """Of a metric or a key. Most are labelled with their name."""
    return AXIS_LABELS.get(name, name)
