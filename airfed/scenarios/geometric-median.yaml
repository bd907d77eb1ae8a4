description: Two of ten devices flip their signs tenfold, and the geometric median stays with the honest ones
rounds: 10
task: {kind: vectors, length: 1000}
scheme: geometric-median
attack: {kind: sign-flip, devices: [2, 6], scale: 10}
channel: {kind: rayleigh, snr_db: 20}
expect:
  mse: {min: 0.035, max: 0.055, rounds: all}  # With `inversion` it is over 2, and a guess of zero has 0.125.
