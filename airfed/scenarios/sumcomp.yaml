description: Digital sums on 64-QAM, against the law of their rounding errors
rounds: 20
task: {kind: vectors, length: 2000}
scheme: {kind: sumcomp, levels: 8}
channel: {kind: awgn, snr_db: 22}
expect:
  mse: {theory: true}
  nmse: {max: 0.01, rounds: all}
