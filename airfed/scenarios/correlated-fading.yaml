description: REED with fading that is correlated across chips, subcarriers and antennas
extends: rayleigh
antennas: 2
scheme: {chips: 4}
channel: {snr_db: 10, coherence: slot, time_correlation: 0.9, frequency_correlation: 0.5, antenna_correlation: 0.6}
