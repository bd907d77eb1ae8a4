"""Writing and reading result folders."""
