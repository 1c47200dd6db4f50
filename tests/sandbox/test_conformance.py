"""What every back end promises, tried with real processes on files and servers made here."""

import asyncio
import functools
import http.server
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from rsihub.base.errors import InfrastructureError, UsageError
from rsihub.sandbox import Grants, ProgramNotFound, choose_backend, open_sandbox

FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], timeout=30).read().decode())"


def working(name):
    if name != "unconfined":
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RSIHUB_SANDBOX", name)
            try:
                choose_backend()
            except UsageError as error:
                pytest.skip(str(error))
    return name


@pytest.fixture(params=["bubblewrap", "landlock"])
def confining(request):
    return working(request.param)


@pytest.fixture(params=["bubblewrap", "landlock", "unconfined"])
def backend(request):
    return working(request.param)


@pytest.fixture
def serve():
    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode() * 100_000 if self.path == "/big" else b"served")

    servers = []

    def start():
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def in_loop(test):
    @functools.wraps(test)
    def wrapper(**fixtures):
        asyncio.run(test(**fixtures))

    return wrapper


async def run(box, command, *, env=None, stdin=b"", deadline=lambda: asyncio.sleep(120), **grants):
    argv = ["sh", "-c", command] if isinstance(command, str) else command
    grants = Grants(write=(box.scratch, *grants.pop("write", ())), **grants)
    return await box.run(
        argv, cwd=box.scratch, env=env or {}, grants=grants, stdin=stdin, deadline=deadline
    )


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)
    return path


def processes(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()]


def daemon():
    """A mark, and a script that leaves a process with that mark in a session of its own."""
    mark = f"300.{uuid.uuid4().int}"
    leave = f"setsid sh -c 'touch up; exec sleep {mark}' &"
    return mark, f"{leave} until [ -e up ]; do sleep 0.01; done; echo up"


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@in_loop
async def test_a_command_gets_its_input_and_a_clean_environment(backend, monkeypatch):
    monkeypatch.setenv("DRIVERS_KEY", "secret")
    async with open_sandbox(backend, hidden=[]) as box:
        done = await run(box, 'cat; echo "$A$DRIVERS_KEY" >&2; exit 3', env={"A": "é"}, stdin=b"in")
        assert (done.exit_code, done.stdout, done.stderr) == (3, "in", "é\n")
        assert (await run(box, "kill -9 $$")).exit_code == 137
        assert (await run(box, "exit 127", stdin=b"x" * 5_000_000)).exit_code == 127
        python = await run(box, "python -c 'import attrs, rsihub, sys; print(sys.prefix)'")
        assert python.stdout == f"{sys.prefix}\n"
        for _ in range(2):
            assert (await run(box, 'mkdir "$HOME/a" "$TMPDIR/a"')).exit_code == 0
    assert not box.scratch.parent.exists()


@in_loop
async def test_only_granted_files_are_reached(confining, tmp_path):
    readable, writable, other = (write(tmp_path / name / "f", name) for name in "rwo")
    (tmp_path / "link").symlink_to("r")
    grants = {"read": (tmp_path / "link",), "write": (writable.parent,)}
    async with open_sandbox(confining, hidden=[]) as box:
        script = f"cd {tmp_path}; cat link/f w/f o/f; for d in r w o; do echo new >$d/f; done"
        assert (await run(box, script, **grants)).stdout == "rw"

    assert [path.read_bytes() for path in (readable, writable, other)] == [b"r", b"new\n", b"o"]


@pytest.mark.parametrize("access", ["read", "write"])
@in_loop
async def test_no_grant_exposes_a_hidden_path(confining, access, tmp_path):
    tasks = write(tmp_path / "data/tasks.csv", "TASKS")
    ledger = write(tmp_path / "runs/workspace/ledger", "LEDGER")
    write(tmp_path / "data/notes", "notes")
    (alias := tmp_path / "alias").symlink_to(tasks)
    script = f"cd {tmp_path}; cat data/notes data/tasks.csv alias runs/workspace/ledger"
    async with open_sandbox(confining, hidden=[alias, ledger.parent]) as box:
        wide = {access: (tmp_path,)}
        await run(box, f"cd {tmp_path}; mv data moved; mv runs moved", **wide)
        assert (await run(box, script, **wide)).stdout == "notes"
        assert not (await run(box, script, **{access: (tasks, alias, ledger)})).stdout
        assert (await run(box, script, reveal=(tasks,), **wide)).stdout == "notesTASKSTASKS"
        assert (await run(box, script, reveal=(ledger,), **wide)).stdout == "notesLEDGER"


@in_loop
async def test_a_hidden_path_stays_hidden_when_it_is_made_or_replaced_later(confining, tmp_path):
    tasks, later = write(tmp_path / "a/tasks", "OLD"), tmp_path / "b/later"
    notes = write(tmp_path / "b/notes", "notes")
    async with open_sandbox(confining, hidden=[tasks, later]) as box:
        argv = ["sh", "-c", f"echo up; read go; cat {tasks} {later}/f {notes}"]
        process = await box.spawn(argv, cwd=tmp_path, env={}, grants=Grants(read=(tmp_path,)))
        assert await process.stdout.readline() == b"up\n"
        write(later / "f", "LATER")
        write(tmp_path / "saved", "NEW").replace(tasks)
        process.stdin.write(b"go\n")
        assert await process.wait() == 1
        assert await process.stdout.read() == b"notes"


@in_loop
async def test_built_in_grants_expose_neither_hidden_paths_nor_the_scratch_folder(confining):
    async with open_sandbox(confining, hidden=[Path(pytest.__file__).parent]) as box:
        argv = ["cat", pytest.__file__, str(write(box.scratch / "other", "trial")), os.__file__]
        process = await box.spawn(argv, cwd=Path("/"), env={}, grants=Grants())
        assert await process.stdout.read() == Path(os.__file__).read_bytes()


@in_loop
async def test_a_program_brings_its_installation_but_not_its_home(confining, tmp_path, monkeypatch):
    home = tmp_path / "home"
    data, key = write(home / "kit/lib/data", "data"), write(home / ".local/share/key", "KEY")
    token = write(home / "kit/credentials", "TOKEN")
    tool = write(home / "kit/bin/tool", f"#!/bin/sh\ncat {data} {key} {token}", 0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(tool)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    async with open_sandbox(confining, hidden=[]) as box:
        assert (await run(box, ["tool"])).stdout == "data"


@in_loop
async def test_other_processes_cannot_be_read_or_signalled(confining):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": "secret"}) as other:
        async with open_sandbox(confining, hidden=[]) as box:
            script = f"cat /proc/{other.pid}/environ; kill {other.pid}; grep CapEff /proc/$$/status"
            assert (await run(box, script)).stdout.split() == ["CapEff:", "0" * 16]
            token = uuid.uuid4().hex
            process = await box.spawn(["cat"], cwd=Path("/"), env={"T": token}, grants=Grants())
            assert not processes(token)
            await process.kill()
        assert other.poll() is None


@in_loop
async def test_only_granted_ports_are_reached(confining, serve, tmp_path):
    granted, other = serve(), serve()
    async with open_sandbox(confining, hidden=[]) as box:

        async def fetch(port, path="", **grants):
            argv = ["python3", "-c", FETCH, f"http://127.0.0.1:{port}/{path}"]
            return (await run(box, argv, **grants)).stdout.strip()

        assert await fetch(granted, "big", ports=(granted,)) == "/big" * 100_000
        assert await fetch(other, ports=(granted,)) == ""
        assert await fetch(other, hosts=(f"localhost:{other}",)) == "served"
        with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as unix:
            udp.bind(("127.0.0.1", 0))
            unix.bind(address := f"\0{uuid.uuid4()}")
            unix.listen()
            for call in (
                f"socket(type=SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
                f"socket(AF_UNIX).connect({address!r})",
            ):
                await run(box, ["python3", "-c", f"from socket import *; {call}"])
            assert select.select([udp, unix], [], [], 0)[0] == []


@in_loop
async def test_the_proxy_passes_only_listed_hosts(confining, serve):
    port = serve()
    tunnel = (
        "import http.client, os, sys; c = http.client.HTTPConnection(os.environ['HTTPS_PROXY'][7:])"
        f"\nc.set_tunnel(sys.argv[1], {port}); c.request('GET', '/'); print(c.getresponse().read())"
    )
    async with open_sandbox(confining, hidden=[]) as box:
        for code, target in ((FETCH, f"http://localhost:{port}/"), (tunnel, "localhost")):
            argv = ["python3", "-c", code, target]
            assert "served" in (await run(box, argv, hosts=("localhost",))).stdout
            refused = await run(box, argv, hosts=("*.localhost",), env={"no_proxy": ""})
            assert "403" in refused.stderr


@pytest.mark.parametrize("ending", ["exit", "deadline", "cancel", "close"])
@in_loop
async def test_no_descendant_outlives_a_command(backend, ending):
    mark, script = daemon()
    async with open_sandbox(backend, hidden=[]) as box:
        up = functools.partial(until, (box.scratch / "printed").exists)
        waiting = f"{script}; touch printed; sleep 300"
        if ending == "exit":
            assert (await run(box, script)).stdout == "up\n"
        elif ending == "deadline":
            done = await run(box, waiting, deadline=up)
            assert (done.exit_code, done.timed_out, done.stdout) == (None, True, "up\n")
        else:
            task = asyncio.create_task(run(box, waiting))
            await up()
            assert processes(mark)
            if ending == "cancel":
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
        assert ending == "close" or not processes(mark)
    assert not processes(mark)


DRIVER = """
import asyncio, signal, sys
from rsihub.sandbox import Grants, open_sandbox
async def main():
    signal.signal(signal.SIGINT, lambda *_: None)
    async with open_sandbox(sys.argv[1], hidden=[]) as box:
        folder = box.scratch / "\\xe9".encode().decode("ascii", "surrogateescape")
        folder.mkdir()
        folder = box.scratch / "\\xe9"
        argv = ["sh", "-c", sys.argv[2] + ' $0 $A ${PWD##*/}; read go; echo alive; cat', "\\xe9"]
        grants = Grants(write=(folder,))
        process = await box.spawn(argv, cwd=folder, env={"A": "\\xe9"}, grants=grants)
        print(box.scratch, (await process.stdout.readline()).hex(), flush=True)
        process.stdin.write(input().encode() + b"\\n")
        print((await process.stdout.readline()).decode(), flush=True)
        await process.wait()
asyncio.run(main())
"""


@in_loop
async def test_a_driver_in_the_c_locale_survives_ctrl_c_and_leaves_nothing_when_killed(backend):
    mark, script = daemon()
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER, backend, script],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as driver:
        try:
            scratch, said = driver.stdout.readline().decode().split()
            assert bytes.fromhex(said).decode() == "up é é é\n"
            os.killpg(driver.pid, signal.SIGINT)
            driver.stdin.write(b"go\n")
            assert driver.stdout.readline() == b"alive\n"
        finally:
            driver.kill()
    await until(lambda: not Path(scratch).parent.exists())
    assert not processes(mark)


@in_loop
async def test_a_program_that_cannot_run_is_named(backend):
    async with open_sandbox(backend, hidden=[]) as box:
        write(box.scratch / "plain", "#!/bin/sh\n")
        write(box.scratch / "orphan", "#!/no/such/shell\n", 0o755)
        for name in ("no-such-program", "./plain", "./orphan"):
            with pytest.raises(ProgramNotFound, match=name):
                await run(box, [name])
        assert (await run(box, "echo 'bwrap: execvp x: no' >&2; exit 1")).exit_code == 1


@in_loop
async def test_a_failure_of_the_sandbox_is_never_an_exit_code(backend):
    mark, script = daemon()
    async with open_sandbox(backend, hidden=[]) as box:
        with pytest.raises(InfrastructureError, match="too long"):
            await run(box, "true", env={"A": "a" * 3_000_000})
        with pytest.raises(InfrastructureError, match="NUL"):
            await run(box, "true", env={"A": "a\0b"})
        task = asyncio.create_task(run(box, f"{script}; sleep 300"))
        await until((box.scratch / "up").exists)
        (launcher,) = set(processes(str(box.scratch.parent))) & set(children(os.getpid()))
        os.kill(children(launcher)[0], signal.SIGKILL)
        with pytest.raises(InfrastructureError, match="supervisor"):
            await task
        await until(lambda: not processes(mark))
        assert (await run(box, "true")).exit_code == 0
        os.kill(launcher, signal.SIGKILL)
        os.waitid(os.P_PID, launcher, os.WEXITED | os.WNOWAIT)
        with pytest.raises(InfrastructureError, match="launcher"):
            await run(box, "true")
    assert not box.scratch.exists()


@in_loop
async def test_long_output_keeps_its_ends_and_endless_output_is_stopped():
    async with open_sandbox("unconfined", hidden=[]) as box:
        done = await run(box, "printf start; head -c 20000000 /dev/zero; printf end")
        assert (done.exit_code, done.truncated) == (0, True)
        assert done.stdout.replace("\0", "") == "start\n[... 3222792 bytes cut ...]\nend"
        done = await run(box, ["yes"])
        assert (done.exit_code, done.timed_out, done.truncated) == (None, False, True)


@in_loop
async def test_many_pipelines_pass_and_leak_nothing(confining, serve):
    port, slots, mark = serve(), asyncio.Semaphore(8), uuid.uuid4().hex
    files = len(os.listdir("/proc/self/fd"))
    async with open_sandbox(confining, hidden=[]) as box:

        async def pipeline(number):
            async with slots:
                done = await run(box, f"yes {number} | head -n 1 # {mark}", ports=(port,))
            assert (done.exit_code, done.stdout, done.stderr) == (0, f"{number}\n", "")

        await asyncio.gather(*map(pipeline, range(300)))
        (launcher,) = set(processes(str(box.scratch.parent))) & set(children(os.getpid()))
        assert 1 <= len(children(launcher)) <= 8
        for supervisor in children(launcher):
            assert not children(supervisor)
            assert len(os.listdir(f"/proc/{supervisor}/fd")) < 12
    assert len(os.listdir("/proc/self/fd")) <= files


def test_the_environment_cannot_turn_the_sandbox_off(monkeypatch):
    monkeypatch.setenv("RSIHUB_SANDBOX", "unconfined")
    with pytest.raises(UsageError, match="bubblewrap or landlock"):
        choose_backend()


def test_a_bwrap_that_does_not_work_is_passed_over(tmp_path, monkeypatch):
    working("landlock")
    write(tmp_path / "bwrap", "#!/bin/sh\necho 'no namespaces' >&2; exit 1", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("RSIHUB_SANDBOX", raising=False)
    assert choose_backend() == "landlock"
    monkeypatch.setenv("RSIHUB_SANDBOX", "bubblewrap")
    with pytest.raises(UsageError, match=r"no namespaces.*apt install bubblewrap"):
        choose_backend()
