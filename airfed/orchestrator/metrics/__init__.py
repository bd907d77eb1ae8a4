"""The figures of a round. A new one is worked out in one of these files, and named in `columns`."""
