"""A node's end of the control plane. It has no timeouts: the node waits, and the orchestrator judges."""

import threading

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from airfed.core.errors import InputError
from airfed.nodes.transport import addresses, wire
from airfed.nodes.transport.ports import GLANCE_MS, BrokenStreamError, InterruptError
from airfed.nodes.transport.wire import Activity

Order = wire.Request | wire.Dismissal
_Incoming = Order | wire.Probe | wire.GiveUp


class Control:
    """Takes each request once, however often it has to be sent, and answers the orchestrator's probes."""

    def __init__(self, socket: zmq.Socket, address: str, hello: wire.Hello, restored: threading.Event) -> None:
        self.socket = socket
        self.address = address
        self.hello = hello
        self.restored = restored
        self.serial = -1
        """Of the latest request."""
        self.last_reply: wire.Reply | None = None
        self.order: Order | None = None
        """One that has come and is not yet taken."""
        self.disturbed = False
        """Whether a connection has broken, so that samples may have been lost."""
        self.data_events: zmq.Socket | None = None
        """Tells when a station's connection to the emulator is made or broken."""
        socket.rcvtimeo = GLANCE_MS
        self._connect()

    @property
    def joined(self) -> bool:
        return self.serial >= 0

    def next_order(self) -> Order:
        while self.order is None:
            self._mend()
            self._take(Activity.IDLE, frames=0)
        order = self.order
        self.order = None
        if isinstance(order, wire.Request):
            self.serial = order.serial
            self.last_reply = None
        return order

    def reply(self, reply: wire.Reply) -> None:
        self.last_reply = reply
        wire.send(self.socket, reply)

    def follow(self, data: zmq.Socket) -> None:
        """Take note from now on of what happens to a station's data socket."""
        self.data_events = data.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)

    def connect_data(self, data: zmq.Socket, address: str) -> None:
        """Connect that socket and wait for the emulator to take it. Raises as `attend` does."""
        assert self.data_events
        self._note_breaks()
        addresses.connect(data, address)
        while True:
            self.attend(activity=Activity.CONNECTING)
            if not self.data_events.poll(GLANCE_MS):
                continue
            if recv_monitor_message(self.data_events)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.disturbed = False
                return

    def attend(self, frames: int = 0, activity: Activity = Activity.STREAMING) -> None:
        """Look for messages while a request waits for the data plane, which has brought ``frames`` so far.

        Raises:
            InterruptError: There is a new order.
            BrokenStreamError: The orchestrator has given up this wait.
        """
        self._mend()
        while self.order is None and self.socket.poll(0):
            self._take(activity, frames)
        if self.order is not None:
            raise InterruptError

    def _take(self, activity: Activity, frames: int) -> None:
        try:
            message = wire.decode(wire.receive(self.socket), _Incoming)
        except zmq.Again:
            return
        except wire.ProtocolError as error:
            raise InputError(f"cannot work with this orchestrator: {error}") from error
        match message:
            case wire.Probe():
                if activity is not Activity.CONNECTING:
                    self._note_breaks()
                wire.send(self.socket, wire.Standing(message.number, self.serial, activity, frames, self.disturbed))
            case wire.GiveUp():
                if activity is not Activity.IDLE and message.serial == self.serial:
                    raise BrokenStreamError(message.reason)
            case wire.Request() if message.serial <= self.serial:
                if self.last_reply:
                    wire.send(self.socket, self.last_reply)
            case _:
                self.order = message

    def _note_breaks(self) -> None:
        while self.data_events and self.data_events.poll(0):
            recv_monitor_message(self.data_events)
            self.disturbed = True

    def _connect(self) -> None:
        addresses.connect(self.socket, self.address)
        wire.send(self.socket, msgspec.structs.replace(self.hello, joined=self.joined))

    def _mend(self) -> None:
        """After an outage TCP can stay quiet for as long again, so take a new connection."""
        if self.restored.is_set():
            self.restored.clear()
            self.disturbed = True
            self.socket.disconnect(self.address)
            self._connect()
