"""The `gnuradio` kind of radio."""

from airfed.core.errors import InputError
from airfed.nodes.radios.base import Radio
from airfed.nodes.radios.gnuradio.keys import GnuRadioKeys
from airfed.nodes.radios.gnuradio.radio import FlowgraphRadio
from airfed.nodes.radios.live import check_node_names
from airfed.nodes.transport import security
from airfed.nodes.transport.ports import Port
from airfed.phy.setup import Setup


class GnuRadio(GnuRadioKeys):
    """A running flowgraph. It takes bursts tagged with `tx_time`, and gives a stream tagged with `rx_time`."""

    kind: str = "gnuradio"

    def check(self, setup: Setup, names: list[str]) -> None:
        check_node_names(self.nodes, names)
        for name in names:
            for address in self.addresses(name):
                if address is not None:
                    _check_is_local(address)

    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        self._access.permit("gnuradio")
        return FlowgraphRadio(self, name, setup)


def _check_is_local(address: str) -> None:
    try:
        security.check_address(address, has_keys=False)
    except InputError as error:
        raise InputError(
            f"radio.nodes: {address} must be ipc or tcp on loopback, since GNU Radio's streams have no "
            "encryption; run the node on the flowgraph's host"
        ) from error
