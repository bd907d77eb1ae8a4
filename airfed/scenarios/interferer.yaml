description: A jammer that is ten times as strong as a device, nulled by a combiner that knows its covariance
rounds: 20
devices: 4
antennas: 8
task: {kind: vectors, length: 2000}
scheme: {kind: blind, combiner: lmmse, reject_interference: true}
channel: {kind: rayleigh, coherence: round, frequency_correlation: 1, snr_db: 20}
interferers:
  - {kind: noise, power_db: 10, angle_deg: 30}
expect:
  nmse: {max: 0.01, rounds: all}
