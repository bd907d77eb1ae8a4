# Once:  docker compose run --rm keys
# Then:  docker compose up, or for another size DEVICES=20 docker compose up
name: airfed

x-node: &node
  image: airfed
  pull_policy: never  # A registry's image of this name would be a stranger's.
  depends_on: {image: {condition: service_completed_successfully}}
  init: true
  cap_drop: [ALL]

services:
  # The one service that builds, since several builds of one tag collide. It exits at once.
  image:
    image: airfed
    pull_policy: never
    build: {context: .., dockerfile: docker/Dockerfile}
    entrypoint: ["true"]
    network_mode: none
    cap_drop: [ALL]
  keys:
    <<: *node
    profiles: [setup]
    command: [keys, /keys]
    volumes: ["orchestrator-keys:/keys/orchestrator", "emulator-keys:/keys/emulator", "server-keys:/keys/server", "device-keys:/keys/device"]
  orchestrator:
    <<: *node
    command: [run, "${SCENARIO:-quickstart}", --set, "devices=${DEVICES:-4}", --listen, "tcp://0.0.0.0:5555", --keys, /keys/orchestrator]
    volumes: ["orchestrator-keys:/keys/orchestrator:ro", "results:/home/airfed/results"]
  emulator:
    <<: *node
    command: [node, emulator, --connect, "tcp://orchestrator:5555", --keys, /keys/emulator]
    volumes: ["emulator-keys:/keys/emulator:ro"]
  server:
    <<: *node
    command: [node, server, --connect, "tcp://orchestrator:5555", --keys, /keys/server]
    volumes: ["server-keys:/keys/server:ro"]
  device:
    <<: *node
    command: [node, device, --connect, "tcp://orchestrator:5555", --keys, /keys/device]
    volumes: ["device-keys:/keys/device:ro"]
    scale: ${DEVICES:-4}
    restart: on-failure:3

volumes: {orchestrator-keys: {}, emulator-keys: {}, server-keys: {}, device-keys: {}, results: {}}
