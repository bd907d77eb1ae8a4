import pytest

from airfed.nodes.transport import wire
from airfed.orchestrator.cluster.members import Member, Members, MemberState, RefusalError


def test_a_restarted_node_takes_its_seat_once_its_old_self_is_silent():
    members = Members(["device-0", "device-1"])
    old, new, stranger = (
        Member(bytes([n]), wire.Hello("device", [index], "host", n), b"", "") for n, index in enumerate([0, 0, 7])
    )
    members.seat(old, members.choose(old))
    assert members.choose(new) is None
    old.state = MemberState.LOST
    assert members.seat(new, members.choose(new)) == [old]
    assert members.by_name == {"device-0": new}
    with pytest.raises(RefusalError, match="no device-7"):
        members.choose(stranger)


@pytest.mark.parametrize("asked", [range(200_000), [-1] * 200_000], ids=["by index", "any"])
def test_a_process_may_ask_for_very_many_seats(asked):
    names = [f"device-{device}" for device in range(200_000)]
    members = Members(names)
    member = Member(b"token", wire.Hello("device", list(asked), "host", 1), b"", "")
    members.seat(member, members.choose(member))
    assert member.names == names
