"""Times GNU Radio's channel models and an adder, with no fading and no sockets. Needs GNU Radio's own Python."""

import sys
import time

from gnuradio import blocks, channels, gr

devices, taps, cfo, clock, count = (
    kind(word) for kind, word in zip((int, int, float, float, int), sys.argv[1:], strict=True)
)
graph, adder = gr.top_block(), blocks.add_cc()
for device in range(devices):
    model = channels.channel_model(0.1 if device == 0 else 0, cfo, clock, [0.1 + 0.1j] * taps)
    graph.connect(blocks.null_source(gr.sizeof_gr_complex), model, (adder, device))
graph.connect(adder, blocks.head(gr.sizeof_gr_complex, count), blocks.null_sink(gr.sizeof_gr_complex))
started = time.perf_counter()
graph.run()
print(time.perf_counter() - started)
