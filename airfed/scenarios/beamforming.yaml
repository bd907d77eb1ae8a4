description: Receive beamforming for ten devices and four antennas on flat fading
rounds: 60
devices: 10
antennas: 4
task: {kind: vectors, length: 500}
scheme: beamforming
channel: {kind: rayleigh, snr_db: 10, coherence: round, frequency_correlation: 1}
expect:
  mse: {theory: true}
  nmse: {min: 0.011, max: 0.014, rounds: all}
