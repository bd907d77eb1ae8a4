"""A deployment in physical terms: its radios' powers, and where its devices are."""
