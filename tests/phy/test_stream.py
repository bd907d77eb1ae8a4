import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import gaussian

from airfed.phy.stream import reader


@given(
    st.integers(-30, 30), st.integers(1, 20), st.lists(st.tuples(st.integers(0, 25), st.integers(1, 60)), max_size=8)
)
def test_reader_is_the_burst_with_silence_around_it(start, chunk, reads):
    burst = gaussian(50)
    read, padded, first = reader(burst.split(chunk), start), np.pad(burst, (100 + start, 400)), -40
    for step, count in reads:
        first += step
        np.testing.assert_array_equal(read(first, count), padded[100 + first : 100 + first + count])
