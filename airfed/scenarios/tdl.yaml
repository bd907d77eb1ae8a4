description: REED on TDL-C at 3 m/s, as time-domain convolution with Doppler
rounds: 40
task: {kind: vectors, length: 2000}
scheme: reed
channel: {kind: tdl, profile: C, delay_spread: 300e-9, speed: 3, snr_db: 20}
expect:
  nmse: {min: 3.4, max: 5.2, rounds: all}
