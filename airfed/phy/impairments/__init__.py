"""What real radios do to samples."""
