"""What every part needs, and is not about radio."""
