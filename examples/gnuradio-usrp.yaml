# Compile the flowgraph with `grcc usrp.grc`. Then start one for each node, with its serial and its three addresses:
#
#   /usr/bin/python3 airfed_usrp.py --args serial=SERIAL --frequency HERTZ --tx-gain 40 --rx-gain 30 \
#     --bursts tcp://127.0.0.1:5610 --stream tcp://127.0.0.1:5611 --reports tcp://127.0.0.1:5612
description: The quickstart on three USRPs behind usrp.grc. Set ofdm.carrier to the flowgraphs' frequency.
extends: quickstart
devices: 2
ofdm: {sample_rate: 1.92e6, carrier: 2.45e9}
radio:
  kind: gnuradio
  nodes:
    server: ["tcp://127.0.0.1:5600", "tcp://127.0.0.1:5601", "tcp://127.0.0.1:5602"]
    device-0: ["tcp://127.0.0.1:5610", "tcp://127.0.0.1:5611", "tcp://127.0.0.1:5612"]
    device-1: ["tcp://127.0.0.1:5620", "tcp://127.0.0.1:5621", "tcp://127.0.0.1:5622"]
