description: LDPC-coded QAM in turns, at each link's own rate and with repeats, whose error is that of its 8-bit quantizer
rounds: 3
devices: 4
task: {kind: vectors, length: 250}
scheme: digital
channel: {snr_db: 20, gains_db: [0, 0, 0, -12], coherence: round, frequency_correlation: 0.99}
expect:
  failed_blocks: {max: 0, every: true}
  repeated_blocks: {min: 1, rounds: all}
  channel_uses: {max: 3500, rounds: all}
  nmse: {min: 3e-5, max: 1e-4, rounds: all}
