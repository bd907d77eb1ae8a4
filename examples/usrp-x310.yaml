description: The quickstart on three USRP X310s. Put in your own, and a frequency that you may use.
extends: quickstart
devices: 2
ofdm: {sample_rate: 2e6}
radio:
  kind: soapy
  frequency: 2.45e9
  tx_gain_db: 30
  rx_gain_db: 30
  # clock: external    # With a shared 10 MHz reference, which schemes with transmit CSI need.
  nodes:
    server: {args: "driver=uhd,addr=192.168.10.2", tx_antenna: TX/RX, rx_antenna: TX/RX}
    device-0: {args: "driver=uhd,addr=192.168.11.2", tx_antenna: TX/RX, rx_antenna: TX/RX}
    device-1: {args: "driver=uhd,addr=192.168.12.2", tx_antenna: TX/RX, rx_antenna: TX/RX}
