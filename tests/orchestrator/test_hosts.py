"""Nodes that are started on their own: on loopback, and in network namespaces that these tests make."""

import contextlib
import os
import shutil
import signal
import socket
import stat
import subprocess
import time

import numpy as np
import pytest
import yaml
import zmq
from support import AIRFED, ROOT, assert_same, command, free_port, need, rounds_in, started, wait_for

import airfed
from airfed.nodes.transport import security, wire
from airfed.orchestrator.members import Member, Members, RefusalError
from airfed.phy import sources

LONG = ("rayleigh", "--set", "devices=2", "--no-report", "--set")


@pytest.fixture
def keys(tmp_path):
    security.create_keys(tmp_path / "keys")
    return tmp_path / "keys"


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(started(*arguments, **options))


def test_keys_are_private_and_each_role_holds_only_its_own_secret(keys):
    assert [path.name for path in (keys / "device").glob("*_secret")] == ["device.key_secret"]
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in keys.rglob("*"))
    with pytest.raises(airfed.InputError, match="never overwritten"):
        security.create_keys(keys)


def test_an_address_beyond_loopback_needs_keys():
    with pytest.raises(airfed.InputError, match="needs --keys"):
        security.check_address("tcp://lab.invalid:5555", keyed=False)


def test_a_node_loads_only_what_its_operator_allows(tmp_path, monkeypatch):
    for folder in ("mine", "theirs"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "scheme.py").write_text(f"origin = {folder!r}")
    (tmp_path / "theirs/other.py").write_text("raise SystemExit")
    (tmp_path / "mine/link.py").symlink_to(tmp_path / "theirs/other.py")
    monkeypatch.setattr(sources, "allowed", [str(tmp_path / "mine"), "json"])
    assert sources.load(f"{tmp_path}/theirs/scheme.py:origin") == "mine"
    assert sources.load("json.decoder:JSONDecoder")
    for reference in (
        f"{tmp_path}/theirs/other.py:x",
        f"{tmp_path}/mine/../theirs/other.py:x",
        f"{tmp_path}/mine/link.py:x",
        "jsonschema:x",
    ):
        with pytest.raises(airfed.InputError, match="--allow"):
            sources.load(reference)


def test_a_restarted_node_takes_its_seat_once_its_old_self_is_silent():
    members = Members(["device-0", "device-1"])
    old, new, stranger = (
        Member(bytes([n]), wire.Hello("device", [index], "host", n), b"", "") for n, index in enumerate([0, 0, 7])
    )
    assert members.seat(old)
    new.seen = time.monotonic()
    assert not members.seat(new)
    old.silent = True
    assert members.seat(new)
    assert members.by_name == {"device-0": new}
    with pytest.raises(RefusalError, match="no device-7"):
        members.seat(stranger)


def test_strangers_are_refused_clearly_and_the_run_is_not_disturbed(run, keys, start, tmp_path):
    address, out = f"tcp://127.0.0.1:{free_port()}", tmp_path / "out"

    def node(role, *options, keys=keys):
        return start(AIRFED, "node", role, "--connect", address, *(("--keys", keys) if keys else ()), *options)

    early = node("device", "--index", 1)
    orchestrator = start(
        AIRFED, "run", *LONG, "rounds=20", "--out", out, "--listen", address, "--keys", keys, "--remote", "device"
    )
    security.create_keys(other := tmp_path / "other")
    shutil.copy(keys / "device/orchestrator.key", other / "device")
    shutil.copy(keys / "device/device.key_secret", other / "server/server.key_secret")
    shutil.copy(keys / "device/orchestrator.key", other / "server")
    for stranger, reason in (
        (node("device", keys=other), "keys"),
        (node("device", keys=None), "keys"),
        (node("server", keys=other), "its key is a device's"),
    ):
        assert stranger.wait(60) == 2
        assert reason in stranger.stdout.read()
    twin = node("device", "--index", 1)
    assert twin.wait(60) == 2
    assert f"device-1 is already running, as process {early.pid}" in twin.stdout.read()

    identity, peers = security.load_keys(keys, "device")
    with zmq.Context() as context, context.socket(zmq.DEALER) as caller:
        identity.call(caller, next(key for key, role in peers.items() if role == "orchestrator"))
        caller.connect(address)
        caller.send_multipart([b"airfed\x07", b""])
        assert caller.poll(20_000)
        assert "version 7" in wire.decode(caller.recv_multipart(), wire.Dismissal).reason

    last = node("device")
    assert [process.wait(60) for process in (orchestrator, early, last)] == [0, 0, 0]
    assert_same(airfed.Result(out), run("rayleigh", {"devices": 2, "rounds": 20}))


def test_a_node_exits_within_10_s_of_losing_its_orchestrator(start, tmp_path):
    """A frozen orchestrator is the hard case, since its connections stay open."""
    address, out = f"tcp://127.0.0.1:{free_port()}", tmp_path / "out"
    np.save(tmp_path / "values.npy", np.ones((2, 5)))
    orchestrator = start(
        AIRFED,
        "run",
        *LONG,
        "rounds=1e6",
        f"--set=task.file={tmp_path}/values.npy",
        "--out",
        out,
        "--listen",
        address,
        "--remote",
        "device",
    )
    node = start(AIRFED, "node", "device", "--connect", address, "--count", 2, "--allow", tmp_path / "values.npy")
    wait_for(lambda: rounds_in(out) > 2)
    orchestrator.send_signal(signal.SIGSTOP)
    assert node.wait(10) == 1
    assert "lost the orchestrator" in node.stdout.read()


@pytest.fixture
def lab():
    """Three hosts, joined by a bridge in the first. Gives the command prefix of each."""
    names = [f"airfed-{os.getpid()}-{n}" for n in range(3)]

    def ip(*arguments):
        subprocess.run(["ip", *map(str, arguments)], check=True)

    need(
        shutil.which("ip") and not subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode,
        "iproute2 and root",
    )
    try:
        ip("-n", names[0], "link", "add", "lan", "type", "bridge")
        for number, name in enumerate(names):
            if number:
                ip("netns", "add", name)
                ip("-n", names[0], "link", "add", f"port{number}", "type", "veth", "peer", "lan", "netns", name)
                ip("-n", names[0], "link", "set", f"port{number}", "master", "lan", "up")
            ip("-n", name, "address", "add", f"10.77.0.{number + 1}/24", "dev", "lan")
            for link in ("lo", "lan"):
                ip("-n", name, "link", "set", link, "up")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize(("outage", "dropped"), [(1.5, False), (4.5, True)])
def test_a_run_across_three_hosts_survives_a_partition(run, lab, keys, start, tmp_path, outage, dropped):
    out, address, rounds = tmp_path / "out", "tcp://10.77.0.1:5555", 3000 if dropped else 400
    settings = f"rounds={rounds}", f"--set=participation.silence={3 if dropped else 5}"
    orchestrator = start(
        *lab[0], AIRFED, "run", *LONG, *settings, "--out", out, "--listen", address, "--keys", keys / "orchestrator"
    )
    for host, role, *options in (
        (2, "device", "--index", 1),
        (1, "emulator"),
        (0, "server"),
        (1, "device", "--index", 0),
    ):
        start(*lab[host], AIRFED, "node", role, "--connect", address, "--keys", keys / role, *options)
    wait_for(lambda: rounds_in(out) > 20)
    subprocess.run([*lab[0], "ip", "link", "set", "port2", "nomaster"], check=True)
    time.sleep(outage)
    subprocess.run([*lab[0], "ip", "link", "set", "port2", "master", "lan"], check=True)
    assert orchestrator.wait(120) == 0, orchestrator.stdout.read()
    result = airfed.Result(out)
    if dropped:
        assert [event["event"] for event in result.events if event["node"] == "device-1"] == ["lost", "rejoined"]
        assert result.metrics["participants"][-1] == 2
    else:
        assert_same(result, run("rayleigh", {"devices": 2, "rounds": rounds}))


@pytest.mark.slow
def test_the_compose_files_commands_run_outside_a_container(start, tmp_path):
    need(shutil.which("docker-compose"), "docker-compose")
    services = yaml.safe_load(
        subprocess.check_output(["docker-compose", "--profile", "*", "-f", ROOT / "docker/compose.yaml", "config"])
    )["services"]
    port = free_port()

    def arguments(service):
        local = [
            word.replace("/keys", f"{tmp_path}/keys").replace(":5555", f":{port}")
            for word in services[service]["command"]
        ]
        return [word.replace("orchestrator:", "127.0.0.1:").replace("0.0.0.0:", "127.0.0.1:") for word in local]

    assert command(*arguments("keys")).returncode == 0
    roles = ["orchestrator", "emulator", "server"] + ["device"] * services["device"]["scale"]
    processes = [start(AIRFED, *arguments(role), cwd=tmp_path) for role in roles]
    assert [process.wait(200) for process in processes] == [0] * len(roles)
    assert airfed.Result(next((tmp_path / "results").iterdir())).summary["accuracy"] > 0.9


def test_an_address_in_use_leaves_no_result_behind(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(airfed.InputError, match="cannot use"):
        run("rayleigh", in_process=False, listen=airfed.Listen(f"tcp://127.0.0.1:{taken.getsockname()[1]}"))
    assert not list(tmp_path.iterdir())
