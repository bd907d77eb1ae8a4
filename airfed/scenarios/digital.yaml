description: LDPC-coded QPSK in turns, whose error is that of its 8-bit quantizer
rounds: 3
devices: 4
task: {kind: vectors, length: 500}
scheme: digital
channel: {snr_db: 10}
expect:
  failed_blocks: {max: 0, every: true}
  nmse: {min: 3e-5, max: 1e-4, rounds: all}
