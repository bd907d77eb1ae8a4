"""The link at `fidelity: symbol`. All of it is written for one trial, and `core.batching` runs it for many."""
