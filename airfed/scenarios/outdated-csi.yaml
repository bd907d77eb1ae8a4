description: Channel inversion at 10 m/s, from CSI that is a millisecond old
rounds: 40
task: {kind: vectors, length: 2000}
scheme: inversion
csi_age: 1.0e-3
channel: {kind: tdl, speed: 10, snr_db: 30}
expect:
  nmse: {min: 0.4, max: 1.2, rounds: all}
