"""The live page and the report in a real browser."""

import contextlib
import json
import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from support import AIRFED, need, pids, started

import airfed
from airfed.results.sweep import Point, write_sweep

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
PHONE = {"width": 360, "height": 700}
LAPTOP = {"width": 1280, "height": 800}
HOSTILE = "<img src=x onerror=document.title=1><b>$\\frac$ &amp; {{ 7*7 }} \"'"
TALKATIVE = f"""
import airfed

class Talkative(airfed.Scheme):
    def encode(self, values, view):
        return values

    def decode(self, grid, view):
        view.events[{"event " + HOSTILE!r}] = {"detail " + HOSTILE + "x" * 200!r}
        return grid[0, 0].real
"""


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@contextlib.contextmanager
def opened(browser, url):
    """A page that must raise no error, and ask for nothing beyond its own address."""
    requests = []
    errors = []
    with browser.new_page(viewport=LAPTOP) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        page.goto(url)
        yield page
    assert not errors
    assert requests and all(request.startswith((url, "data:")) for request in requests)


@contextlib.contextmanager
def watching(folder):
    with started(AIRFED, "watch", folder) as process:
        yield process, re.search(r"http://\S+", process.stdout.readline())[0]


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def assert_fits(page):
    """Nothing reaches past the window's edge, and nothing scrolls sideways within the page."""
    too_wide = """[...document.querySelectorAll("html, body *:not(svg *)")].filter((node) =>
        node.getBoundingClientRect().right > innerWidth || (node.clientWidth && node.scrollWidth > node.clientWidth + 1)
    ).map((node) => node.tagName)"""
    for size in (PHONE, LAPTOP):
        page.set_viewport_size(size)
        assert page.evaluate(too_wide) == []


def assert_is_text(page, *labels):
    for label in labels:
        expect(page.locator("body")).to_contain_text(f"{label} {HOSTILE}")
    assert page.locator("b, img[src=x]").count() == 0
    assert_fits(page)


def test_the_live_page_follows_a_run_shows_a_killed_device_and_survives_the_end(browser, run, tmp_path):
    folder = tmp_path / "out"
    shown_as_lost = []

    def on_round(record):
        """The run waits here while the page is looked at."""
        round_ = record.metrics["round"]
        if round_ in (2, 4):
            expect(page.locator("#run header")).to_contain_text(f"has played {round_} of 8 rounds")
            expect(page.locator(".status")).to_have_text("running")
            expect(page.locator("#facts dd").first).to_have_text(f"{record.metrics['accuracy']:.1%}")
            assert page.locator("#plots path").first.get_attribute("d").count(",") == round_
        if round_ == 4:
            expect(page.locator("#devices")).to_contain_text("3 sent")
            os.kill(pids(folder)["device-1"], signal.SIGKILL)
        if any(event.event == "lost" for event in record.events):
            expect(page.locator("#devices tr.failed td")).to_have_text(["device-1", "lost", "10.0"])
            expect(page.locator("#events")).to_contain_text("lost: ")
            shown_as_lost.append(round_)

    with watching(folder) as (watch, url), opened(browser, url) as page:
        expect(page.locator(".status")).to_have_text("waiting")
        result = run("quickstart", {"devices": 3, "rounds": 8}, out=folder, in_process=False, on_round=on_round)
        assert shown_as_lost == [5]
        expect(page.locator(".status")).to_have_text("finished")
        expect(page.locator("#facts dd").first).to_have_text(f"{result.summary['accuracy']:.1%}")
        expect(page.locator("figcaption").last).to_have_text("Spectrum at the server (dB)")
        assert_fits(page)

        assert psutil.Process(watch.pid).nice() == 19
        assert "torch" not in Path(f"/proc/{watch.pid}/maps").read_text()
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(), watch.stdout.read()) == (130, "")
        expect(page.locator("#offline")).to_be_visible()
        expect(page.locator(".status")).to_have_text("finished")


def test_users_text_stays_text_and_every_page_fits_a_phone(browser, run, tmp_path):
    (tmp_path / "talkative.py").write_text(TALKATIVE)
    sweep = tmp_path / f"sweep {HOSTILE}"
    keys = {"description": f"description {HOSTILE}", "scheme": f"{tmp_path}/talkative.py:Talkative", "channel": "awgn"}
    keys |= {"devices": 2, "rounds": 2}
    first = run(keys, out=sweep / f"folder {HOSTILE}").folder
    (first / "glimpse.safetensors").unlink()  # Its figures hold no text of the user's, and take time.
    metric = f"metric {HOSTILE}"  # A task could not give this name, but a folder from elsewhere may have it.
    replace_in(first / "metrics.csv", "loss", '"' + metric.replace('"', '""') + '"')
    replace_in(first / "run.json", '"loss"', json.dumps(metric))
    second = shutil.copytree(first, sweep / "second")
    points = [Point({"case": f"case {HOSTILE}"}, 0, first.name), Point({"case": "plain"}, 0, second.name)]
    write_sweep(sweep, [*points, Point({"case": "broken"}, 0, "gone", f"error {HOSTILE}")])

    with watching(sweep) as (_, url), opened(browser, url) as page:
        assert_is_text(page, "sweep", "case", "error", "description", "metric", "event", "detail")
        page.get_by_role("button", name="plain").click()
        expect(page.locator("#run h1")).to_contain_text("plain, seed 0")
    reports = {
        airfed.report(first): ("folder", "description", "metric", "event", "detail"),
        airfed.report(sweep): ("sweep", "case", "error", "description", "metric", "event"),
        airfed.report(first, second, out=tmp_path / "both"): ("folder", "description", "metric"),
    }
    for report, labels in reports.items():
        with opened(browser, report.as_uri()) as page:
            page.evaluate("document.querySelectorAll('details').forEach((folded) => (folded.open = true))")
            assert_is_text(page, *labels)
