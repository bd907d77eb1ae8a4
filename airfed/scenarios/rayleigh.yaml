description: REED's error on independent Rayleigh fading, against its closed form
rounds: 40
task: {kind: vectors, length: 2000}
scheme: {kind: reed, chips: 2}
channel: {kind: rayleigh, snr_db: -10}
expect:
  mse: {theory: true}
