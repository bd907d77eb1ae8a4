"""``python -m airfed``."""

from airfed.cli import main

main()
