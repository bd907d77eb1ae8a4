description: Ten devices that each know one digit learn them all, with SCAFFOLD against their drift
extends: quickstart
task:
  partition: {kind: shards, per_device: 1}
  algorithm: {kind: scaffold, steps: 5, lr: 0.1, lr_decay_power: 0}
expect:
  accuracy: {min: 0.9}
  loss: {max: 0.42}
