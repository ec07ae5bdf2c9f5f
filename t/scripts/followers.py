# SPDX-License-Identifier: LGPL-3.0-only
"""Cases of t3006-waiters.t that need Python or a terminal. The default queue requeues once."""

import concurrent.futures
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import flux
import flux.job
import flux_killbot

signal.alarm(int(os.environ.get("PATIENCE", "60")))
handle = flux.Flux()


def until(condition):
    while not condition():
        time.sleep(0.05)


def jobspec(*command):
    spec = flux.job.JobspecV1.from_command(command)
    spec.cwd, spec.environment = os.getcwd(), dict(os.environ)
    spec.setattr_shell_option("cpu-affinity", "off")
    return spec


def interrupt(name):
    until(Path(name).exists)
    job = int(Path(name).read_text())
    until(lambda: subprocess.run(["flux", "killbot", "preempt", str(job)]).returncode == 0)
    return job


def set_queue(enable):
    handle.rpc("job-manager.queue-enable", {"enable": enable, "all": True, "reason": "no"}).get()


def raises(kind, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")


class Terminal:
    def __init__(self, *command):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.execvpe(command[0], command, dict(os.environ, TERM="xterm"))

    def expect(self, text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(self.fd, 1)

    def status(self):
        return os.WEXITSTATUS(os.waitpid(self.pid, 0)[1])


def ctrl_c(state):
    script = f"test -s {state} && echo second && exec sleep 600; exec ./task {state}"
    terminal = Terminal("flux", "run", "-u", "-o", "cpu-affinity=off", "sh", "-c", script)
    until(Path(state).exists)
    set_queue(state != "owed")
    first = interrupt(state)
    terminal.expect("waits to be requeued" if state == "owed" else "second")
    os.write(terminal.fd, b"\x03")
    terminal.expect("one more ctrl-C")
    os.write(terminal.fd, b"\x03")
    assert terminal.status() != 0
    set_queue(True)
    found = flux_killbot.latest(handle, first)
    assert (found.state, found.restarts) == ("ended", int(state == "running")), found


def progress():
    terminal = Terminal("flux", "killbot", "wait", "--all")
    terminal.expect("0 finished, 0 failed, 0 restarted, 1 to be requeued")
    subprocess.run(["flux", "killbot", "cancel", "--all"], check=True)
    terminal.expect("0 finished, 3 failed, 0 restarted.")
    assert terminal.status() == 143


def executor():
    starts, spec = [], jobspec("./task", "py1", "4")
    spec.stdout = "py1.out"
    before = spec.dumps()
    with flux_killbot.FluxExecutor() as pool:
        future = pool.submit(spec).add_event_callback("start", lambda *it: starts.append(it))
        doomed = pool.submit(jobspec=jobspec("sh", "-c", "test -s py2 && ./task py3; ./task py2"))
        plain, invalid = pool.submit(jobspec("true").dumps(), 16), pool.submit("nonsense")
        first = interrupt("py1")
        attached = pool.attach(first)
        interrupt("py2"), interrupt("py3")
        spec.setattr("system.killbot.requeue", 1)
        assert "waitable" in raises(ValueError, pool.submit, spec, waitable=True)
        del spec.attributes["system"]["killbot"]
    assert not concurrent.futures.wait([future, doomed, plain, attached], timeout=0).not_done
    assert [it.result() for it in (future, attached, plain)] == [4, 4, 0]
    assert future.jobid() == flux_killbot.latest(handle, first).id != first
    assert [it[0] for it in starts] == [future, future]
    assert doomed.exception().type == "preempt" and isinstance(invalid.exception(), OSError)
    assert Path("py1.out").read_text() == "first py1\nagain py1\n" and spec.dumps() == before
    raises(RuntimeError, pool.submit, spec)


def functions():
    flux_killbot.install()
    pool = flux.job.FluxExecutor()
    futures = [pool.submit(jobspec("./task", name, "3")) for name in ("py4", "py5")]
    until(lambda: Path("py4").exists() and Path("py5").exists())
    set_queue(False)
    kept, unwanted = interrupt("py4"), interrupt("py5")
    until(lambda: flux_killbot.latest(handle, unwanted).obstacle)
    raises(TimeoutError, flux_killbot.wait, handle, kept, timeout=0.1)
    assert [flux_killbot.cancel(handle, unwanted) for _ in "12"] == [True, False]
    set_queue(True)
    last = flux_killbot.wait(handle, kept)
    assert (last.first, last.restarts, last.exit_code) == (kept, 1, 3)
    assert futures[0].result() == 3 and futures[1].exception()
    raises(FileNotFoundError, flux_killbot.latest, handle, 12345)


def stock():
    with flux.job.FluxExecutor() as pool:
        future = pool.submit(jobspec("./task", "py6"))
        first = interrupt("py6")
    assert future.exception().type == "preempt"
    assert flux_killbot.wait(handle, first)[:4] == (first, first, None, 0)


globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
