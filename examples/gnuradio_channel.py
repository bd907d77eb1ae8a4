"""A GNU Radio flowgraph that plays the air and the radios of a whole airfed run, in real time.

Run it with the Python that has GNU Radio, then run examples/gnuradio.yaml. Its radios have the tags and reports of
the USRP blocks, which examples/usrp.grc puts in their place.
"""

import argparse
import cmath
import queue
import signal
import time
from typing import NamedTuple

import numpy as np
import pmt
from gnuradio import blocks, channels, gr, zeromq

TICK = 0.01
"""Seconds of samples that pass through the air at once."""
BUFFERED_PIECES = 100
"""A receiver overflows when so many have not been fetched."""
SOURCE_TIMEOUT_MS = 5
"""A ZeroMQ source may hold back the end of a burst for this long."""
SINK_TIMEOUT_MS = 100


class Piece(NamedTuple):
    """Samples on the air's clock, which counts from the flowgraph's start."""

    start: int
    samples: np.ndarray
    """The last axis is time."""
    ends_burst: bool = False

    @property
    def end(self):
        return self.start + self.samples.shape[-1]


class RadioClock(NamedTuple):
    """Converts between the host's time, the air's samples and a radio's own seconds."""

    rate: float
    started: float
    """The host's time when the air's is 0."""
    epoch: int
    """The radio's time in samples when the air's is 0."""

    def now(self):
        return int((time.monotonic() - self.started) * self.rate)

    def seconds_of(self, sample):
        whole, rest = divmod(self.epoch + sample, self.rate)
        return int(whole), rest / self.rate

    def sample_of(self, whole, fraction):
        return round(whole * self.rate + fraction * self.rate) - self.epoch


class TimedSink(gr.sync_block):
    """Takes a node's bursts, and queues them for the times in their tx_time tags."""

    def __init__(self, clock):
        super().__init__("sink", [np.complex64], None)
        self.clock = clock
        self.pieces = queue.SimpleQueue()
        self.due = 0

    def start_of(self, tx_time):
        return self.clock.sample_of(*pmt.to_python(tx_time))

    def work(self, inputs, outputs):
        samples = inputs[0]
        ends = self.tags_of("tx_eob", len(samples))
        if ends:
            samples = samples[: ends[0].offset - self.nitems_read(0) + 1]
        for tag in self.tags_of("tx_time", 1):
            self.due = self.start_of(tag.value)
        self.pieces.put(Piece(self.due, samples.copy(), ends_burst=bool(ends)))
        self.due += len(samples)
        return len(samples)

    def tags_of(self, key, count):
        return self.get_tags_in_window(0, 0, count, pmt.intern(key))


class UntimedSink(TimedSink):
    """Sends each burst at once, as gr-soapy's sink does."""

    def start_of(self, tx_time):
        return self.clock.now() + 1


class Transmitter(gr.sync_block):
    """Gives a sink's bursts and the silence between them in real time, and reports as the USRP Sink does."""

    def __init__(self, sink):
        super().__init__("transmitter", None, [np.complex64])
        self.message_port_register_out(pmt.intern("async_msgs"))
        self.sink = sink
        self.clock = sink.clock
        self.pending = []

    def work(self, inputs, outputs):
        start = self.nitems_written(0)
        # Each sample is due at an absolute time, so delays do not add up.
        overdue = (self.clock.now() - start) / self.clock.rate
        time.sleep(max(0, TICK - overdue))
        output = outputs[0][: self.clock.now() - start]
        end = start + len(output)
        self.fetch_pieces(start)
        output[:] = 0
        for piece in self.pending:
            first = max(piece.start, start)
            last = min(piece.end, end)
            if first < last:
                output[first - start : last - start] = piece.samples[first - piece.start : last - piece.start]
            if piece.ends_burst and piece.end <= end:
                self.report("burst_ack", piece.end)
        self.pending = [piece for piece in self.pending if piece.end > end]
        return len(output)

    def fetch_pieces(self, next_sample):
        while not self.sink.pieces.empty():
            piece = self.sink.pieces.get()
            if piece.start < next_sample:
                self.report("time_error", next_sample)
            else:
                self.pending.append(piece)

    def report(self, event, sample):
        whole, fraction = self.clock.seconds_of(sample)
        time_spec = pmt.cons(pmt.from_long(whole), pmt.from_double(fraction))
        fields = pmt.dict_add(pmt.make_dict(), pmt.intern("event_code"), pmt.list1(pmt.intern(event)))
        fields = pmt.dict_add(fields, pmt.intern("time_spec"), time_spec)
        self.message_port_pub(pmt.intern("async_msgs"), pmt.cons(pmt.intern("uhd_async_msg"), fields))


class Receiver(gr.basic_block):
    """Buffers what the antennas hear. It drops what does not fit, so that an absent node cannot stop the air."""

    def __init__(self, antennas):
        super().__init__("receiver", [np.complex64] * antennas, None)
        self.antennas = antennas
        self.pieces = queue.Queue(BUFFERED_PIECES)

    def forecast(self, output_count, input_count):
        """It takes whatever there is. A sync_block would be called several times as often."""
        return [1] * input_count

    def general_work(self, inputs, outputs):
        count = min(map(len, inputs))
        if not self.pieces.full():
            self.pieces.put(Piece(self.nitems_read(0), np.stack([antenna[:count] for antenna in inputs])))
        self.consume_each(count)
        return 0


class TimedSource(gr.sync_block):
    """Gives a receiver's samples. Like the USRP Source, it tags the first, and the first after each overflow."""

    def __init__(self, receiver, clock):
        super().__init__("source", None, [np.complex64] * receiver.antennas)
        self.receiver = receiver
        self.clock = clock
        self.piece = None
        self.next_sample = None

    def work(self, inputs, outputs):
        if self.piece is None or self.next_sample == self.piece.end:
            self.piece = self.receiver.pieces.get()
            if self.piece.start != self.next_sample:
                self.next_sample = self.piece.start
                self.tag_time()
        first = self.next_sample - self.piece.start
        samples = self.piece.samples[:, first : first + len(outputs[0])]
        for output, antenna in zip(outputs, samples, strict=True):
            output[: len(antenna)] = antenna
        self.next_sample += samples.shape[1]
        return samples.shape[1]

    def tag_time(self):
        whole, fraction = self.clock.seconds_of(self.next_sample)
        rx_time = pmt.make_tuple(pmt.from_uint64(whole), pmt.from_double(fraction))
        for port in range(self.receiver.antennas):
            self.add_item_tag(port, self.nitems_written(port), pmt.intern("rx_time"), rx_time)


class Radio:
    """A node's blocks. The air takes samples from its `transmitter` and gives them to its `receiver`."""

    def __init__(self, graph, name, epoch_seconds, antennas):
        self.graph = graph
        self.address = f"ipc://{graph.options.folder}/{name}"
        self.clock = RadioClock(graph.options.rate, graph.started, round(epoch_seconds * graph.options.rate))
        self.add_transmitter(is_timed=name not in graph.options.ignore_tx_time)
        self.add_receiver(antennas)

    def add_transmitter(self, is_timed):
        graph = self.graph
        bursts = zeromq.pull_source(gr.sizeof_gr_complex, 1, f"{self.address}-tx", SOURCE_TIMEOUT_MS, True)
        bursts.set_blkd_input_timer_value(0)  # An idle source would sleep for 250 ms, and make bursts late.
        sink = TimedSink(self.clock) if is_timed else UntimedSink(self.clock)
        self.transmitter = Transmitter(sink)
        graph.connect(bursts, sink)
        if is_timed:  # gr-soapy's sink has no reports either.
            reports = zeromq.push_msg_sink(f"{self.address}-reports", SINK_TIMEOUT_MS, True)
            graph.msg_connect(self.transmitter, "async_msgs", reports, "in")

    def add_receiver(self, antennas):
        graph = self.graph
        self.receiver = Receiver(antennas)
        self.source = TimedSource(self.receiver, self.clock)
        if graph.options.interleave:
            joiner = blocks.interleave(gr.sizeof_gr_complex)
            vector_length = 1
        else:
            joiner = blocks.streams_to_vector(gr.sizeof_gr_complex, antennas)
            vector_length = antennas
        for antenna in range(antennas):
            graph.connect((self.source, antenna), (joiner, antenna))
        stream = zeromq.push_sink(gr.sizeof_gr_complex, vector_length, f"{self.address}-rx", SINK_TIMEOUT_MS, True)
        graph.connect(joiner, stream)


class Air(gr.top_block):
    """The radios and the links between them. It holds the radios, since GNU Radio keeps no Python block alive."""

    def __init__(self, options):
        super().__init__("air")
        self.options = options
        self.started = time.monotonic()
        self.server = Radio(self, "server", 1000.25, options.antennas)
        self.devices = [Radio(self, f"device-{number}", 777.7 * number, 1) for number in range(options.devices)]
        for number in range(options.devices):
            self.add_downlink(number)
        for antenna in range(options.antennas):
            self.add_uplinks(antenna)

    def add_downlink(self, number):
        seed = 1 + number
        link = channels.channel_model(self.options.noise, -carrier_offset(number), 1, taps(number, 0), seed)
        self.connect(self.server.transmitter, link, self.devices[number].receiver)

    def add_uplinks(self, antenna):
        total = blocks.add_cc()
        for number, device in enumerate(self.devices):
            link = channels.channel_model(0, carrier_offset(number), 1, taps(number, antenna))
            self.connect(device.transmitter, link, (total, number))
        seed = 1 + len(self.devices) + antenna
        noise = channels.channel_model(self.options.noise, 0, 1, [1], seed)
        self.connect(total, noise, (self.server.receiver, antenna))


def taps(device, antenna):
    """A direct path and an echo. Each device has its own direction, and so its own step of phase between antennas."""
    direct = 0.8**device * cmath.exp(2j * device * (1 + antenna))
    echo = 0.3 * cmath.exp(5j * device + 3j * antenna)
    return [direct, 0, echo]


def carrier_offset(device):
    """In cycles per sample. The two directions see it with opposite signs."""
    return (device - 1.3) * 2e-3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the scenario's radio.folder")
    parser.add_argument("--devices", type=int, default=3)
    parser.add_argument("--antennas", type=int, default=1, help="of the server")
    parser.add_argument("--interleave", action="store_true", help="join antennas by Interleave, not Streams to Vector")
    parser.add_argument("--rate", type=float, default=250e3, help="the scenario's ofdm.sample_rate")
    parser.add_argument("--noise", type=float, default=0.01, help="the noise's amplitude")
    parser.add_argument(
        "--ignore-tx-time", action="append", default=[], metavar="NODE", help="have this node's sink send at once"
    )
    air = Air(parser.parse_args())
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    air.run()


if __name__ == "__main__":
    main()
