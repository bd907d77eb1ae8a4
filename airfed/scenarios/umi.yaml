description: An urban microcell drop, with its own path losses, and channel inversion
rounds: 10
devices: 4
task: {kind: vectors, length: 1000}
scheme: inversion
channel: {kind: umi, speed: 1, snr_db: 40}
expect:
  nmse: {max: 0.2, rounds: all}
