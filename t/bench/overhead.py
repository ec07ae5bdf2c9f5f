"""The job manager's CPU time per job with the plugin, over that without it.

A shared machine's speed changes from one round to the next. The steadied ratio divides that out
with the time of job-list, whose thread hears of the same jobs and nothing of the plugin.
With --instructions the broker runs under callgrind, which counts the thread's instructions.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import mean, stdev

from instance import Instance, enter, fake_nodes, jobspec, queues_on, wait_until

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("plugin")
parser.add_argument("--running", type=int, default=6000, help="as many will be pending")
parser.add_argument("--rounds", type=int, default=10)
parser.add_argument("--instructions", action="store_true")
OPTIONS = parser.parse_args()
RUNNING, ROUNDS = OPTIONS.running, OPTIONS.rounds
JOBS = 60 if OPTIONS.instructions else 200
# The jobs that are timed have a queue and nodes of their own. So they pass a blocked job, and
# the plugin has no cause to keep them held for one.
SPARE_NODES = 200


def run_jobs(instance: Instance, spec: str, count: int) -> None:
    before = instance.active_jobs()
    instance.submit(spec, count)
    wait_until(lambda: instance.active_jobs() == before, period=0.25)


def per_job(instance: Instance, spec: str, count: int) -> tuple[float, float]:
    """The job manager's time for each job, and the same as a multiple of job-list's."""
    modules = ("job-manager", "job-list")
    # Loading the plugin holds a backlog and removing it lets that go, which no job should pay for.
    instance.wait_until_quiet()
    began = [instance.cpu_seconds(name) for name in modules]
    run_jobs(instance, spec, count)
    own, other = (instance.cpu_seconds(name) - at for name, at in zip(modules, began, strict=True))
    return own / count, own / other


def instructions_per_job(instance: Instance, spec: str, count: int) -> float:
    def callgrind(option: str) -> None:
        command = ["callgrind_control", option, instance.handle.attr_get("broker.pid")]
        subprocess.run(command, check=True, capture_output=True)

    instance.wait_until_quiet()
    callgrind("--instr=on")
    callgrind("--zero")
    run_jobs(instance, spec, count)
    callgrind("--dump")
    callgrind("--instr=off")
    # There is a file for each thread and dump, and the latest are these.
    dumps = sorted(Path(os.environ["CALLGRIND_DIR"]).glob("*-*"), key=os.path.getmtime)
    texts = (dump.read_text(errors="replace") for dump in reversed(dumps))
    own = next(text for text in texts if "/job-manager.so" in text)
    return int(re.findall(r"^totals: (\d+)", own, re.MULTILINE)[0]) / count


def ratio(loaded: Sequence[float], without: Sequence[float]) -> str:
    """Each round is set against the two beside it. Gives the mean and its standard error."""
    ratios = [own / mean(without[at : at + 2]) for at, own in enumerate(loaded)]
    return f"{mean(ratios):>8.3f} +- {stdev(ratios) / len(ratios) ** 0.5:.3f}"


def compare_times(instance: Instance, case: str, spec: str, count: int) -> None:
    without, loaded = [per_job(instance, spec, count)], []
    for _ in range(ROUNDS):
        with instance.killbot(kill_after=0):
            loaded.append(per_job(instance, spec, count))
        without.append(per_job(instance, spec, count))
    times, steadied = zip(*loaded, strict=True)
    base_times, base_steadied = zip(*without, strict=True)
    print(f"{case:<28}{mean(base_times) * 1e6:>10.0f} us{mean(times) * 1e6:>10.0f} us", end="")
    print(ratio(times, base_times) + ratio(steadied, base_steadied), flush=True)


def compare_instructions(instance: Instance, case: str, spec: str, count: int) -> None:
    without = instructions_per_job(instance, spec, count)
    with instance.killbot(kill_after=0):
        loaded = instructions_per_job(instance, spec, count)
    print(f"{case:<28}{without:>13,.0f}{loaded:>13,.0f}{loaded / without:>17.3f}", flush=True)


def under_callgrind() -> list[str]:
    if "CALLGRIND_DIR" not in os.environ:
        os.environ["CALLGRIND_DIR"] = tempfile.mkdtemp(prefix="callgrind-")
    options = "--separate-threads=yes,--instr-atstart=no,--fair-sched=yes"
    output = f"--callgrind-out-file={os.environ['CALLGRIND_DIR']}/out"
    return [f"--wrap=valgrind,--quiet,--tool=callgrind,{options},{output}"]


def main() -> None:
    nodes = range(SPARE_NODES + RUNNING + 1)
    queues = queues_on({"full": nodes[:-SPARE_NODES], "spare": nodes[-SPARE_NODES:]})
    wrap = under_callgrind() if OPTIONS.instructions else []
    instance = enter([*fake_nodes(len(nodes)), *queues, *wrap])
    instance.start_queues()
    normal = jobspec(queue="full")
    standby = jobspec(queue="full", preemptible_after=0)
    brief = partial(jobspec, mock="0.001s", queue="spare", preemptible_after=0)
    script = {"script": {"mode": 0o100700, "encoding": "utf-8", "data": "#" * 2**20}}

    instance.start(normal)
    instance.start(standby, RUNNING)
    heading = f"{'':<28}{'no plugin':>13}{'killbot':>13}{'ratio':>17}"
    if OPTIONS.instructions:
        print(f"Instructions per job, with {RUNNING} preemptible jobs running\n{heading}")
        print(f"The profiles stay in {os.environ['CALLGRIND_DIR']}", file=sys.stderr)
        compare = compare_instructions
    else:
        print(f"CPU time per job, with {RUNNING} preemptible jobs running ({ROUNDS} rounds)")
        print(f"{heading}{'steadied':>17}")
        compare = compare_times
    compare(instance, "no pressure", brief(), JOBS)
    compare(instance, "1 MB batch scripts", brief(files=script), 10)
    # It lacks one node, so every pass weighs every running job and ends none.
    instance.submit(jobspec(RUNNING + 1, queue="full"))
    compare(instance, "pressure", brief(), JOBS)
    instance.submit(normal, RUNNING // 2)
    instance.submit(standby, RUNNING // 2)
    compare(instance, f"pressure, {RUNNING} pending", brief(), JOBS)
    instance.cancel_all()


main()
