description: Half of the devices are drawn for each round, and one in five of those misses it
extends: rayleigh
rounds: 100
participation: {fraction: 0.5, stragglers: 0.2}
expect:
  participants: {min: 3.6, max: 4.4, rounds: all}
