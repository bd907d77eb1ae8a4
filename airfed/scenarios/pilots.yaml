description: Channel inversion from pilots and reciprocity, with arbitrary oscillator phases
extends: synchronisation
scheme: inversion
channel: {speed: 0.5}
impairments: {timing_jitter: 0, cfo_ppm: 0, clock_ppm: 0}
expect:
  nmse: {min: 0.05, max: 0.2}
