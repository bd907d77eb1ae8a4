from airfed.nodes.radios.base import Status
from airfed.orchestrator.link.lead import Lead

RATE = 1e6


def play(lead, taken, purpose="payload", length=1000):
    """A window for which the slowest node takes so many samples. Gives its lead, and whether it was late."""
    given = lead.of(purpose, length)
    late = taken >= given
    lead.learn(
        purpose, length, given, [Status(spare_samples=given - 10), Status(late=late, spare_samples=given - taken)]
    )
    return given, late


def test_the_lead_falls_to_what_the_slowest_node_needs_and_rises_after_one_late_window():
    lead = Lead(100_000, RATE)
    assert [play(lead, 4000) for _ in range(2)] == [(100_000, False), (11_000, False)]
    assert [play(lead, 900_000)[1] for _ in range(3)] == [True, False, False]
    assert [play(lead, 4000)[0] for _ in range(100)][-1] == 11_000


def test_a_long_payload_gets_a_longer_lead_and_a_beacon_keeps_its_own():
    lead = Lead(100_000, RATE)
    play(lead, 1000, "beacon")
    play(lead, 4000)
    assert play(lead, 400_000, length=100_000)[1] is False
    assert play(lead, 1000, "beacon")[0] == 6500


def test_lateness_that_only_the_hardware_sees_widens_the_margin():
    lead = Lead(100_000, RATE)
    leads = []
    for _ in range(4):
        leads.append(given := lead.of("beacon", 1000))
        lead.learn("beacon", 1000, given, [Status(late=True, spare_samples=given)])
    assert leads == [100_000, 10_000, 20_000, 40_000]
    assert lead.of_search() == 1_000_000
