description: The quickstart on three USRP B210s. Put in your own, and a frequency that you may use.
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
    server: {args: "driver=uhd,serial=SERVER", tx_antenna: TX/RX, rx_antenna: TX/RX}
    device-0: {args: "driver=uhd,serial=FIRST", tx_antenna: TX/RX, rx_antenna: TX/RX}
    device-1: {args: "driver=uhd,serial=SECOND", tx_antenna: TX/RX, rx_antenna: TX/RX}
