import queue

import numpy as np

from airfed.nodes.radios.gnuradio import GnuRadio
from airfed.nodes.radios.streaming import Capture, Piece, StreamingRadio
from airfed.orchestrator import loading


class Idle(StreamingRadio):
    def next_piece(self):
        return None

    def write(self, start, pieces):
        pass


def test_samples_that_come_just_as_the_wait_for_them_ends_are_read():
    radio = Idle(GnuRadio(), "server", loading.load({"task": "vectors"}))

    class TimesOutOnce(queue.Queue):
        def get(self, block, timeout):
            if radio.stream_time == 0:
                radio._take(Piece(0, np.ones((1, 100), np.complex64)))
                raise queue.Empty
            return super().get(block, timeout)

    radio.capture = Capture(0, 100, TimesOutOnce())
    assert [piece.time for piece in radio.read()] == [0]
