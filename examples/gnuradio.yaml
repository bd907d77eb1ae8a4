description: Learning through the flowgraph in gnuradio_channel.py
extends: quickstart
rounds: 10
devices: 3
ofdm: {sample_rate: 250e3, carrier: 100e6}
radio: {kind: gnuradio, folder: flowgraph}
expect:
  accuracy: {min: 0.85}
