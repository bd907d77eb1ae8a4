"""The `soapy` kind of radio."""

import os
from contextlib import AbstractContextManager

from airfed.core.errors import InputError
from airfed.nodes.radios.base import Radio
from airfed.nodes.radios.bench.environment import bench
from airfed.nodes.radios.live import check_node_names
from airfed.nodes.radios.soapy.keys import SoapyKeys
from airfed.nodes.radios.soapy.radio import SoapyRadio
from airfed.nodes.transport.ports import Port
from airfed.phy.setup import Setup


class Soapy(SoapyKeys):
    """Radios with timestamps, through SoapySDR: USRP, LimeSDR, bladeRF and others."""

    kind: str = "soapy"

    @property
    def carrier(self) -> float:
        return self.frequency

    def check(self, setup: Setup, names: list[str]) -> None:
        for name in names:
            if name not in self.nodes:
                raise InputError(f"radio.nodes: {name} has no radio; add it with its args")
        check_node_names(self.nodes, names)

    def environment(self) -> AbstractContextManager[dict[str, str]]:
        if self.bench is False:
            return super().environment()
        return bench({} if self.bench is True else self.bench.model_dump())

    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        if self.bench is not False and "AIRFED_BENCH_AIR" not in os.environ:
            raise InputError("radio.bench: the simulated air is on the orchestrator's host; start all nodes there")
        self._access.permit("soapy")
        return SoapyRadio(self, name, setup)
