"""``airfed doctor``: whether a run on a scenario's radios would be right, and if not, why."""
