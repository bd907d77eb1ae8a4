import os

import pytest

from airfed.core.child_process import Pipes


def test_both_ends_may_say_more_than_a_pipe_holds_before_either_listens():
    (first_in, second_out), (second_in, first_out) = os.pipe(), os.pipe()
    ends = Pipes(first_in, first_out), Pipes(second_in, second_out)
    said = [{"number": number, "text": "é" * 100_000} for number in range(3)]
    for end in ends:
        for message in said:
            end.send(message)
    heard = [], []
    while min(map(len, heard)) < len(said):
        for end, own in zip(ends, heard, strict=True):
            if message := end.receive(timeout=0):
                own.append(message)
    assert heard == (said, said)
    os.close(second_out)
    with pytest.raises(EOFError):
        ends[0].wait()
    for descriptor in (first_in, first_out, second_in):
        os.close(descriptor)
