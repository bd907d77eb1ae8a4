"""Where a driver differs from the others in a way that it cannot be asked about."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Driver:
    marks: tuple[str, ...] = ()
    """One of these is in the driver's name, its key or its hardware's."""
    most_timed_channels: int | None = None
    """With more receive channels the samples have no timestamps."""
    transmit_arguments: dict[str, str] = field(default_factory=dict)
    idles_with_underflows: bool = False
    may_retry_writes: bool = True
    """False if a write that times out has taken some of the samples, without saying how many."""
    rate_advice: str = "choose an ofdm.sample_rate that it has"


KNOWN = (
    Driver(
        marks=("uhd",),
        # By default the rest of a late burst would go out at once.
        transmit_arguments={"underflow_policy": "next_burst"},
        rate_advice=(
            "a USRP's rate divides its master clock, so choose another ofdm.sample_rate, or add master_clock_rate to "
            "its args: 184.32e6 gives an X3xx the cellular rates"
        ),
    ),
    Driver(marks=("lime",), idles_with_underflows=True),
    Driver(marks=("bladerf",), most_timed_channels=1, may_retry_writes=False),
)


def recognise(*names: str) -> Driver:
    text = " ".join(names).lower()
    return next((driver for driver in KNOWN if any(mark in text for mark in driver.marks)), Driver())
