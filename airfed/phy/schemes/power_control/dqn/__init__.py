"""The deep Q-network that picks power levels from quantized CSI."""
