description: Static impulse responses from a file, here three made-up paths for each of four devices
rounds: 10
devices: 4
task: {kind: vectors, length: 2000}
scheme: inversion
channel: {kind: file, file: three-paths.npz, snr_db: 20}
expect:
  mse: {theory: true}
