description: REED finds its own timing and carrier, from offsets of 1,000 samples and 20 ppm
extends: tdl
rounds: 30
csi: estimated
ofdm: {carrier: 2.4e9}
channel: {profile: A, delay_spread: 100e-9}
impairments: {timing_offset: 1000, timing_jitter: 2, cfo_ppm: 20, clock_ppm: 20, random_phase: true}
expect:
  participants: {min: 9.8, rounds: all}
