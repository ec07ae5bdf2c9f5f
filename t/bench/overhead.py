"""The job manager's CPU time per job with the plugin, over that without it.

Usage: overhead.py killbot.so [RUNNING [ROUNDS]]

A shared machine's speed changes from one round to the next. The steadied ratio divides that out
with the time of job-list, whose thread hears of the same jobs and nothing of the plugin.
"""

import sys
from collections.abc import Sequence
from functools import partial
from statistics import mean, stdev

from instance import Instance, enter, fake_nodes, jobspec, queues_on, wait_until

RUNNING = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000
ROUNDS = int(sys.argv[3]) if len(sys.argv) > 3 else 10
# The jobs that are timed have a queue and nodes of their own. So they pass a blocked job, and
# the plugin has no cause to keep them held for one.
SPARE_NODES = 200


def per_job(instance: Instance, spec: str, count: int) -> tuple[float, float]:
    """The job manager's time for each job, and the same as a multiple of job-list's."""
    modules = ("job-manager", "job-list")
    # Loading the plugin holds a backlog and removing it lets that go, which no job should pay for.
    instance.wait_until_quiet()
    before, began = instance.active_jobs(), [instance.cpu_seconds(name) for name in modules]
    instance.submit(spec, count)
    wait_until(lambda: instance.active_jobs() == before, period=0.25)
    own, other = (instance.cpu_seconds(name) - at for name, at in zip(modules, began, strict=True))
    return own / count, own / other


def ratio(loaded: Sequence[float], without: Sequence[float]) -> str:
    """Each round is set against the two beside it. Gives the mean and its standard error."""
    ratios = [own / mean(without[at : at + 2]) for at, own in enumerate(loaded)]
    return f"{mean(ratios):>8.3f} +- {stdev(ratios) / len(ratios) ** 0.5:.3f}"


def compare(instance: Instance, case: str, spec: str, count: int) -> None:
    without, loaded = [per_job(instance, spec, count)], []
    for _ in range(ROUNDS):
        with instance.killbot(kill_after=0):
            loaded.append(per_job(instance, spec, count))
        without.append(per_job(instance, spec, count))
    times, steadied = zip(*loaded, strict=True)
    base_times, base_steadied = zip(*without, strict=True)
    print(f"{case:<28}{mean(base_times) * 1e6:>10.0f} us{mean(times) * 1e6:>10.0f} us", end="")
    print(ratio(times, base_times) + ratio(steadied, base_steadied), flush=True)


def main() -> None:
    nodes = range(SPARE_NODES + RUNNING + 1)
    queues = queues_on({"full": nodes[:-SPARE_NODES], "spare": nodes[-SPARE_NODES:]})
    instance = enter([*fake_nodes(len(nodes)), *queues])
    instance.start_queues()
    normal = jobspec(queue="full")
    standby = jobspec(queue="full", preemptible_after=0)
    brief = partial(jobspec, mock="0.001s", queue="spare", preemptible_after=0)
    script = {"script": {"mode": 0o100700, "encoding": "utf-8", "data": "#" * 2**20}}

    instance.start(normal)
    instance.start(standby, RUNNING)
    print(f"CPU time per job, with {RUNNING} preemptible jobs running (means of {ROUNDS} rounds)")
    print(f"{'':<28}{'no plugin':>13}{'killbot':>13}{'ratio':>17}{'steadied':>17}")
    compare(instance, "no pressure", brief(), 200)
    compare(instance, "1 MB batch scripts", brief(files=script), 10)
    # It lacks one node, so every pass weighs every running job and ends none.
    instance.submit(jobspec(RUNNING + 1, queue="full"))
    compare(instance, "pressure", brief(), 200)
    instance.submit(normal, RUNNING // 2)
    instance.submit(standby, RUNNING // 2)
    compare(instance, f"pressure, {RUNNING} pending", brief(), 200)
    instance.cancel_all()


main()
