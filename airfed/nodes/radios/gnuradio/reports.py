"""What a USRP Sink says of its bursts on its `async_msgs` port, as a ZeroMQ message sink passes it on."""

import io
from typing import Any, NamedTuple

from airfed.nodes.radios.gnuradio import pmt

SENT = "burst_ack"
LATE = "time_error"
TROUBLES = {
    "underflow": "an underflow",
    "underflow_in_packet": "an underflow",
    "seq_error": "a lost packet",
    "seq_error_in_burst": "a lost packet",
}


class Report(NamedTuple):
    events: list[str]
    seconds: tuple[int, float] | None
    """When they happened on the radio's clock, if it says."""


def unpack(data: bytes) -> Report:
    """Read ``(uhd_async_msg . {event_code: [...], time_spec: (seconds . fraction)})``, or raise `ValueError`."""
    match pmt.parse(io.BytesIO(data)):
        case pmt.Pair("uhd_async_msg", dictionary):
            fields: dict[str, Any] = dict(pmt.items_of(dictionary))
            return Report(pmt.items_of(fields.get("event_code")), fields.get("time_spec"))
    raise ValueError("a report is no uhd_async_msg")
