description: The quickstart on three bladeRFs. Put in your own, and a frequency that you may use.
extends: quickstart
devices: 2
ofdm: {sample_rate: 1.92e6}
radio:
  kind: soapy
  frequency: 2.45e9
  tx_gain_db: 40
  rx_gain_db: 30
  # clock: external    # With a shared 10 MHz reference, which schemes with transmit CSI need.
  nodes:
    server: {args: "driver=bladerf,serial=SERVER"}
    device-0: {args: "driver=bladerf,serial=FIRST"}
    device-1: {args: "driver=bladerf,serial=SECOND"}
