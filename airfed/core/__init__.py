"""What every folder needs, and is not about radio."""
