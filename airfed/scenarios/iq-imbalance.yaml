description: An image 25 dB down, and a carrier leak that the null at DC absorbs
rounds: 10
task: {kind: vectors, length: 2000}
scheme: inversion
channel: {kind: awgn, noise_power: 0}
impairments: {iq_gain_db: 0.5, iq_phase_deg: 5, dc_offset_db: -20}
expect:
  nmse: {min: 0.005, max: 0.0065, rounds: all}
