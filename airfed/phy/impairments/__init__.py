"""What real radios do to samples. Each fault has a file, its keys are in `keys`, and `chain` applies all in order."""
