description: Channel inversion with noise alone, whose error is σ² / (D·power)
rounds: 20
task: {kind: vectors, length: 2000}
scheme: inversion
channel: {kind: awgn, snr_db: 10}
expect:
  mse: {theory: true}
  nmse: {min: 0.0095, max: 0.0115, rounds: all}
