"""A flowgraph for one node with known samples, for the Python that has GNU Radio.

A sample's real part is its time since `EPOCH`, and its imaginary part is its antenna. The tags of bursts are printed.
"""

import argparse
import json
import threading
import time

import numpy as np
import pmt
from gnuradio import blocks, gr, zeromq

RATE = 50_000
EPOCH = 1_700_000_000
"""In seconds. So late a time is too coarse as a float."""
ODD_MESSAGE_LENGTH = 1001


class Counter(gr.sync_block):
    """Runs in real time. If asked to, it loses the first tenth of every other second, as in an overflow."""

    def __init__(self, antennas, overflows):
        super().__init__("counter", None, [np.complex64] * antennas)
        self.overflows = overflows
        self.started = time.monotonic()
        self.time = 0
        self.must_tag = True

    def work(self, inputs, outputs):
        if self.overflows and self.time % (2 * RATE) == 0:
            self.time += RATE // 10
            self.must_tag = True
        count = min(len(outputs[0]), 1000 - self.time % 1000)
        time.sleep(max(0, self.started + (self.time + count) / RATE - time.monotonic()))
        for antenna, output in enumerate(outputs):
            output[:count] = np.arange(self.time, self.time + count) + 1j * antenna
            if self.must_tag:
                self.tag(antenna)
        self.must_tag = False
        self.time += count
        return count

    def tag(self, port):
        rx_time = pmt.make_tuple(pmt.from_uint64(EPOCH + self.time // RATE), pmt.from_double(self.time % RATE / RATE))
        self.add_item_tag(port, self.nitems_written(port), pmt.intern("rx_time"), rx_time)
        self.add_item_tag(port, self.nitems_written(port), pmt.intern("rx_rate"), pmt.from_double(RATE))
        self.add_item_tag(port, self.nitems_written(port), pmt.intern("rx_freq"), pmt.from_double(1e8))


class Reporter(gr.sync_block):
    """Prints the tags and their samples. It answers the bursts in turn with the events, as late as gr-uhd may."""

    def __init__(self, events):
        super().__init__("reporter", [np.complex64], None)
        self.message_port_register_out(pmt.intern("async_msgs"))
        self.events = events
        self.tx_time = None

    def work(self, inputs, outputs):
        for tag in self.get_tags_in_window(0, 0, len(inputs[0])):
            key = pmt.to_python(tag.key)
            sample = inputs[0][tag.offset - self.nitems_read(0)]
            print(json.dumps([tag.offset, key, pmt.to_python(tag.value), float(sample.real)]), flush=True)
            if key == "tx_time":
                self.tx_time = pmt.to_python(tag.value)
            if key == "tx_eob" and self.events:
                whole, fraction = self.tx_time
                self.report("underflow", whole - 1, fraction)  # A straggler, from before this burst.
                threading.Timer(0.1, self.report, (self.events.pop(0), whole, fraction)).start()
        return len(inputs[0])

    def report(self, event, whole, fraction):
        """The message of `usrp_sink_impl::async_event_loop` in gr-uhd."""
        time_spec = pmt.cons(pmt.from_long(whole), pmt.from_double(fraction))
        fields = pmt.dict_add(pmt.make_dict(), pmt.intern("event_code"), pmt.list_add(pmt.PMT_NIL, pmt.intern(event)))
        fields = pmt.dict_add(fields, pmt.intern("time_spec"), time_spec)
        fields = pmt.dict_add(fields, pmt.intern("channel"), pmt.from_uint64(0))
        self.message_port_pub(pmt.intern("async_msgs"), pmt.cons(pmt.intern("uhd_async_msg"), fields))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--antennas", type=int, default=1)
    parser.add_argument("--wiring", choices=["interleave", "vector"], default="vector")
    parser.add_argument("--overflows", action="store_true")
    parser.add_argument("--no-tags", action="store_true")
    parser.add_argument("--events", nargs="*", default=[])
    options = parser.parse_args()
    address = f"ipc://{options.folder}/server"
    graph = gr.top_block()

    counter = Counter(options.antennas, options.overflows)
    if options.wiring == "interleave":
        joiner = blocks.interleave(gr.sizeof_gr_complex)
        vector_length = 1
    else:
        joiner = blocks.streams_to_vector(gr.sizeof_gr_complex, options.antennas)
        vector_length = options.antennas
    for antenna in range(options.antennas):
        graph.connect((counter, antenna), (joiner, antenna))
    stream = zeromq.push_sink(gr.sizeof_gr_complex, vector_length, f"{address}-rx", 100, not options.no_tags)
    stream.set_max_noutput_items(ODD_MESSAGE_LENGTH)
    graph.connect(joiner, stream)

    reporter = Reporter(options.events)
    bursts = zeromq.pull_source(gr.sizeof_gr_complex, 1, f"{address}-tx", 5, True)
    bursts.set_blkd_input_timer_value(0)
    graph.connect(bursts, reporter)
    if options.events:
        graph.msg_connect(reporter, "async_msgs", zeromq.push_msg_sink(f"{address}-reports", 100, True), "in")
    graph.run()


if __name__ == "__main__":
    main()
