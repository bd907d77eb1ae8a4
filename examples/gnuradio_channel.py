"""A GNU Radio flowgraph that plays the air and the radios of a whole airfed run.

Run it with the Python that has GNU Radio, then run examples/gnuradio.yaml. For real hardware, connect each node's PULL
source to a USRP Sink and a USRP Source to its PUSH sink: they use the same time tags as the blocks here.
"""

import argparse
import cmath
import queue
import signal
import time

import numpy as np
import pmt
from gnuradio import blocks, channels, gr, zeromq


class Clock(gr.sync_block):
    """Silence in real time, tagged with the time of its first sample."""

    def __init__(self, rate):
        super().__init__("clock", None, [np.complex64])
        self.rate = rate

    def work(self, inputs, outputs):
        if not self.nitems_written(0):
            self.add_item_tag(0, 0, pmt.intern("rx_time"), pmt.make_tuple(pmt.from_uint64(0), pmt.from_double(0)))
        count = min(len(outputs[0]), int(self.rate / 100))
        time.sleep(count / self.rate)
        outputs[0][:count] = 0
        return count


class Bursts(gr.sync_block):
    """Takes a node's samples and works out from their tx_time tags when each is due."""

    def __init__(self, rate):
        super().__init__("bursts", [np.complex64], None)
        self.rate, self.due, self.pieces = rate, 0, queue.SimpleQueue()

    def work(self, inputs, outputs):
        samples = inputs[0]
        for tag in self.get_tags_in_window(0, 0, len(samples), pmt.intern("tx_time")):
            if tag.offset > self.nitems_read(0):
                samples = samples[: tag.offset - self.nitems_read(0)]
                break
            self.due = round(sum(pmt.to_python(tag.value)) * self.rate)
        self.pieces.put((self.due, samples.copy()))
        self.due += len(samples)
        return len(samples)


class Transmitter(gr.sync_block):
    """Puts the bursts into the clock's silence."""

    def __init__(self, bursts):
        super().__init__("transmitter", [np.complex64], [np.complex64])
        self.bursts, self.pending = bursts, []

    def work(self, inputs, outputs):
        out, now = outputs[0], self.nitems_written(0)
        out[:] = 0
        while not self.bursts.pieces.empty():
            self.pending.append(self.bursts.pieces.get())
        for due, samples in self.pending:
            first, last = max(due, now), min(due + len(samples), now + len(out))
            if first < last:
                out[first - now : last - now] = samples[first - due : last - due]
        self.pending = [(due, samples) for due, samples in self.pending if due + len(samples) > now + len(out)]
        return len(out)


def build(folder, devices, rate, noise):
    graph, clock, air, keep = gr.top_block(), Clock(rate), blocks.add_cc(), []

    def transmitter(node):
        bursts = Bursts(rate)
        graph.connect(zeromq.pull_source(gr.sizeof_gr_complex, 1, f"ipc://{folder}/{node}-tx", 10, True), bursts)
        keep.append(block := Transmitter(bursts))
        graph.connect(clock, block)
        return block

    def receiver(node):
        return zeromq.push_sink(gr.sizeof_gr_complex, 1, f"ipc://{folder}/{node}-rx", 10, True)

    server = transmitter("server")
    for device in range(devices):
        # Each link has its own gain, echo and carrier offset, which the two directions see with opposite signs.
        taps = [0.8**device * cmath.exp(2j * device), 0, 0.3 * cmath.exp(5j * device)]
        offset = (device - 1.3) * 2e-3
        uplink = channels.channel_model(0, offset, 1, taps)
        downlink = channels.channel_model(noise, -offset, 1, taps, device + 1)
        graph.connect(transmitter(f"device-{device}"), uplink, (air, device))
        graph.connect(server, downlink, receiver(f"device-{device}"))
    graph.connect(air, channels.channel_model(noise, 0, 1, [1]), receiver("server"))
    return graph, [clock, *keep]  # GNU Radio does not keep Python blocks alive.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the scenario's radio.folder")
    parser.add_argument("--devices", type=int, default=3)
    parser.add_argument("--rate", type=float, default=250e3)
    parser.add_argument("--noise", type=float, default=0.01, help="the noise's amplitude")
    options = parser.parse_args()
    graph, _blocks = build(options.folder, options.devices, options.rate, options.noise)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    graph.run()


if __name__ == "__main__":
    main()
