description: Ten devices learn handwritten digits from sparse gradients, on a quarter of the channel uses
seed: 1
rounds: 40
task:
  kind: learning
  dataset: digits
  normalize: standard
  model: mlp
  algorithm: {kind: fedsgd, lr: 0.5}
scheme: compressed
channel: {kind: rayleigh, snr_db: 20, coherence: round}
expect:
  accuracy: {min: 0.9}
  channel_uses: {max: 602, every: true}
