"""A round's use of the air, from beacon to payload."""
