"""One use of the air, as all nodes are told of it."""

from typing import Literal

import msgspec

Csi = Literal["none", "sum", "each", "sounded", "transmit"]
"""The fast fading that a scheme must know. With the payload, the server gets the senders' summed channel or each one's.
Before it, the server gets each one's from a sounding, or each device gets its own."""

COHERENT = ("sounded", "transmit")
"""With these, a payload is made for a channel that was known before it, and that must hold until it has been sent."""

Purpose = Literal["beacon", "ranging", "energy", "reciprocity", "sounding", "silence", "payload", "model"]


class Window(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    """One use of the air, as the orchestrator announces it. A beacon or the model travels from server to devices."""

    round: int
    """Counted from 1."""
    index: int
    """Counts the windows of a round."""
    purpose: Purpose
    """`beacon`; `ranging`, `energy` or `reciprocity`, which calibrate the links; `sounding`; `silence`, in which the
    server listens to its noise; `payload`; or `model`."""
    start: int
    """In samples of the server's clock."""
    devices: tuple[int, ...]
    """Those that send, or that listen to the server."""
    slots: int
    """In each burst."""
    elements: int
    """In each slot."""
    turns: bool = False
    """Whether the devices send one after another, or all at once."""
    csi: Csi = "none"
    """That of the scheme, for a payload."""

    @property
    def tag(self) -> tuple[int, int]:
        """Its round and index, which order the windows of a run."""
        return self.round, self.index

    @property
    def is_downlink(self) -> bool:
        """Whether the server sends."""
        return self.purpose in ("beacon", "model")
