description: The quickstart on three LimeSDRs. Put in your own, and a frequency that you may use.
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
    server: {args: "driver=lime,serial=SERVER", tx_antenna: BAND2, rx_antenna: LNAH}
    device-0: {args: "driver=lime,serial=FIRST", tx_antenna: BAND2, rx_antenna: LNAH}
    device-1: {args: "driver=lime,serial=SECOND", tx_antenna: BAND2, rx_antenna: LNAH}
