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
from airfed.orchestrator.cluster import calls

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


@pytest.mark.parametrize("host", ["lab.invalid", "0.0.0.0", "[::]", "[2001:db8::1]", "[::ffff:192.0.2.1]"])
def test_an_address_beyond_loopback_needs_keys(host):
    with pytest.raises(airfed.InputError, match="needs --keys"):
        security.check_address(f"tcp://{host}:5555", has_keys=False)


def test_an_ipv6_address_without_brackets_is_shown_how_to_write_it():
    with pytest.raises(airfed.InputError, match=r"tcp://\[::1\]:PORT"):
        security.check_address("tcp://::1:5555", has_keys=False)


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.slow
def test_a_run_on_ipv6_loopback(run, keys, start, keyed):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        need(False, "IPv6 on loopback")
    address = f"tcp://[::1]:{free_port()}"
    options = ["--keys", keys, "--listen", f"tcp://[::1]:{free_port()}"] if keyed else []
    emulator = start(AIRFED, "node", "emulator", "--connect", address, *options)
    listen = airfed.Listen(address, keys if keyed else None, ("emulator",))
    changes = {"devices": 2, "rounds": 3}
    assert_same(run("rayleigh", changes, in_process=False, listen=listen), run("rayleigh", changes))
    assert emulator.wait(10) == 0


@pytest.mark.slow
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


@pytest.mark.parametrize("paused", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_node_exits_within_10_s_of_its_orchestrators_death(start, tmp_path, paused):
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
    if paused:
        orchestrator.send_signal(signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            node.wait(10)
    orchestrator.kill()
    assert node.wait(10) == 1
    assert "lost the orchestrator" in node.stdout.read()


@pytest.mark.slow
def test_the_death_of_a_remote_server_ends_the_run(run, start):
    address = f"tcp://127.0.0.1:{free_port()}"
    server = start(AIRFED, "node", "server", "--connect", address)
    killed_at = []

    def kill(outcome):
        server.kill()
        killed_at.append(time.monotonic())

    listen = airfed.Listen(address, remote=("server",))
    with pytest.raises(airfed.RunError, match="server was lost"):
        run("rayleigh", {"devices": 2}, in_process=False, listen=listen, on_round=kill)
    assert time.monotonic() - killed_at[0] < 10


@pytest.mark.slow
def test_a_station_that_cannot_reach_the_emulator_says_so(run, start, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "REACH", 1)
    address = f"ipc://{tmp_path}/c"
    # A relative path leads nowhere from another folder.
    start(AIRFED, "node", "emulator", "--connect", address, "--listen", "ipc://samples", cwd=tmp_path)
    with pytest.raises(airfed.InputError, match="cannot reach the emulator"):
        run("rayleigh", {"devices": 2}, in_process=False, listen=airfed.Listen(address, remote=("emulator",)))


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
            ip("-n", name, "address", "add", f"fd77::{number + 1}/64", "dev", "lan", "nodad")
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
    with cut_off(lab, 2):
        time.sleep(outage)
    assert orchestrator.wait(120) == 0, orchestrator.stdout.read()
    result = airfed.Result(out)
    if dropped:
        assert [event["event"] for event in result.events if event["node"] == "device-1"] == ["lost", "rejoined"]
        assert result.metrics["participants"][-1] == 2
    else:
        assert_same(result, run("rayleigh", {"devices": 2, "rounds": rounds}))


@pytest.mark.slow
def test_a_run_across_hosts_on_ipv6(run, lab, keys, start, tmp_path):
    """The orchestrator's wildcard also takes IPv4."""
    out = tmp_path / "out"
    listen = "--listen", "tcp://[::]:5555", "--keys", keys, "--remote", "device"
    orchestrator = start(*lab[0], AIRFED, "run", *LONG, "rounds=3", "--out", out, *listen)
    for host, address in ((1, "tcp://[fd77::1]:5555"), (2, "tcp://10.77.0.1:5555")):
        start(*lab[host], AIRFED, "node", "device", "--connect", address, "--keys", keys)
    assert orchestrator.wait(120) == 0, orchestrator.stdout.read()
    assert_same(airfed.Result(out), run("rayleigh", {"devices": 2, "rounds": 3}))


@contextlib.contextmanager
def cut_off(lab, host):
    subprocess.run([*lab[0], "ip", "link", "set", f"port{host}", "nomaster"], check=True)
    yield
    subprocess.run([*lab[0], "ip", "link", "set", f"port{host}", "master", "lan"], check=True)


HELD_RADIO = """
import pathlib, time, airfed

class Held(airfed.Emulated):
    def open(self, name, setup, port):
        return (Radio if name == "device-0" else airfed.EmulatedRadio)(name, port, 1)

class Radio(airfed.EmulatedRadio):
    # Stops in the middle of its first burst of round 3, until the test has done its damage.
    def transmit(self, window, start, count, chunks):
        def held():
            for number, chunk in enumerate(chunks):
                if (window.round, window.index, number) == (3, 0, 2):
                    pathlib.Path(__file__).with_name("held").touch()
                    while not pathlib.Path(__file__).with_name("go").exists():
                        time.sleep(0.01)
                yield chunk
        super().transmit(window, start, count, held())
"""


@pytest.fixture
def held_run(lab, keys, start, tmp_path):
    """Start a run of long bursts with some roles on the last host. It is held in mid-stream when it is given."""

    def held_run(name, remote):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "radio.py").write_text(HELD_RADIO)
        address = f"tcp://10.77.0.1:{free_port()}"
        settings = "rounds=30", "--set=task.length=100000", f"--set=radio={folder}/radio.py:Held"
        listen = "--listen", address, "--keys", keys, "--remote", ",".join(remote)
        processes = [start(*lab[0], AIRFED, "run", *LONG, *settings, "--out", folder / "out", *listen)]
        for role in remote:
            options = "--connect", address, "--keys", keys, "--count", 2, "--allow", folder
            processes.append(start(*lab[2], AIRFED, "node", role, *options))
        wait_for((folder / "held").exists)
        return folder, processes

    return held_run


def finished(folder, processes):
    for process in processes:
        assert process.wait(90) == 0, process.stdout.read()
    return airfed.Result(folder / "out")


@pytest.mark.slow
def test_every_role_outlasts_a_minutes_partition_in_mid_stream(lab, held_run):
    """Three runs share the minute."""
    runs = {role: held_run(role, [role]) for role in security.ROLES}
    with cut_off(lab, 2):
        for folder, _ in runs.values():
            (folder / "go").touch()
        time.sleep(70)  # The devices are all lost after 5 s, and a run with no device left ends after a minute.
    wait_for(lambda: all(rounds_in(folder / "out") > 3 for folder, _ in runs.values()), seconds=25)
    for role, (folder, processes) in runs.items():
        result = finished(folder, processes)
        changes = [event["event"] for event in result.events if event["node"] == "device-0"]
        if role == "device":
            assert changes == ["lost", "rejoined"]
            assert result.metrics["participants"].tolist() == [2, 2, 0] + [2] * 27
        else:
            assert changes == []
            assert result.metrics["participants"].tolist() == [2] * 30


@pytest.mark.slow
def test_a_window_whose_frames_are_lost_is_repeated(lab, held_run):
    """Resetting the connections of a host that is cut off discards the samples and messages that they hold."""
    folder, processes = held_run("run", ["device"])
    with cut_off(lab, 2):
        (folder / "go").touch()
        time.sleep(1)
        reset = subprocess.run([*lab[2], "ss", "--kill", "--tcp", "--no-header"], capture_output=True, text=True)
    need(reset.stdout, "a kernel that lets ss reset connections")
    result = finished(folder, processes)
    assert "discarded an uplink" in [event["event"] for event in result.events]
    assert result.metrics["participants"].tolist() == [2] * 30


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
