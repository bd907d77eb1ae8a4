"""Charts of metrics, for reports and for papers."""
