description: Blind transmitters and 16 antennas with LMMSE on CDL-B
rounds: 10
devices: 4
antennas: 16
task: {kind: vectors, length: 1000}
scheme: {kind: blind, combiner: lmmse}
channel: {kind: cdl, profile: B, delay_spread: 100e-9, snr_db: 20}
expect:
  nmse: {max: 0.005, rounds: all}
