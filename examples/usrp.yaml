description: The quickstart on three USRP B210s. Put in your own serials, and a frequency that you may use.
extends: quickstart
devices: 2
ofdm: {sample_rate: 5e6}
record: [server]
radio:
  kind: soapy
  frequency: 2.45e9
  tx_gain_db: 40
  rx_gain_db: 30
  clock: external
  time: external
  nodes:
    server: {args: "driver=uhd,serial=SERVER", tx_antenna: TX/RX, rx_antenna: TX/RX}
    device-0: {args: "driver=uhd,serial=FIRST", tx_antenna: TX/RX, rx_antenna: TX/RX}
    device-1: {args: "driver=uhd,serial=SECOND", tx_antenna: TX/RX, rx_antenna: TX/RX}
