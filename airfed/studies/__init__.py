"""Many runs: checks, sweeps and the papers."""
