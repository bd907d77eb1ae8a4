"""Times GNU Radio's channel models and an adder, with no fading and no sockets. Needs GNU Radio's own Python."""

import argparse
import time

from gnuradio import blocks, channels, gr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("devices", type=int)
parser.add_argument("taps", type=int)
parser.add_argument("cfo", type=float, help="in cycles per sample")
parser.add_argument("clock_ratio", type=float)
parser.add_argument("samples", type=int)
job = parser.parse_args()

graph = gr.top_block()
adder = blocks.add_cc()
for device in range(job.devices):
    noise_voltage = 0.1 if device == 0 else 0  # The sum needs its noise only once.
    model = channels.channel_model(noise_voltage, job.cfo, job.clock_ratio, [0.1 + 0.1j] * job.taps)
    graph.connect(blocks.null_source(gr.sizeof_gr_complex), model, (adder, device))
graph.connect(adder, blocks.head(gr.sizeof_gr_complex, job.samples), blocks.null_sink(gr.sizeof_gr_complex))

started = time.perf_counter()
graph.run()
print(time.perf_counter() - started)
