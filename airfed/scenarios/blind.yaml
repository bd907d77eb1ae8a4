description: Blind transmitters and 32 antennas, against the closed form
rounds: 30
devices: 20
antennas: 32
task: {kind: vectors, length: 2001}
scheme: blind
channel: {snr_db: -10}
expect:
  mse: {theory: true}
