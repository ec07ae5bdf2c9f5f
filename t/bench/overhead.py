"""The job manager's CPU time per job with the plugin, over that without it.

Usage: overhead.py killbot.so [RUNNING [ROUNDS]]
"""

import sys
from functools import partial
from statistics import mean, median

from instance import Instance, enter, fake_nodes, jobspec, wait_until

RUNNING = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000
ROUNDS = int(sys.argv[3]) if len(sys.argv) > 3 else 21
# The jobs that are timed have a queue of their own, so that they pass a blocked job.
SPARE_NODES = 200


def per_job(instance: Instance, spec: str, count: int) -> float:
    before, cpu = instance.active_jobs(), instance.cpu_seconds()
    instance.submit(spec, count)
    wait_until(lambda: instance.active_jobs() == before, period=0.25)
    return (instance.cpu_seconds() - cpu) / count


def compare(instance: Instance, case: str, spec: str, count: int) -> None:
    """Each round is set against the two beside it, which cancels a drift in the machine's speed."""
    without, loaded = [per_job(instance, spec, count)], []
    for _ in range(ROUNDS):
        with instance.killbot(kill_after=0):
            loaded.append(per_job(instance, spec, count))
        without.append(per_job(instance, spec, count))
    ratios = [own / mean(without[at : at + 2]) for at, own in enumerate(loaded)]
    print(
        f"{case:<28}{median(without) * 1e6:>10.0f} us{median(loaded) * 1e6:>10.0f} us"
        f"{median(ratios):>8.2f}  ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def main() -> None:
    queues = ["--conf=queues.spare={}", "--conf=queues.full={}"]
    instance = enter([*fake_nodes(SPARE_NODES + RUNNING + 1), *queues])
    for queue in ("spare", "full"):
        instance.ask("queue-start", name=queue, start=True, nocheckpoint=True, all=False)
    normal = jobspec(queue="full")
    standby = jobspec(queue="full", preemptible_after=0)
    brief = partial(jobspec, mock="0.001s", queue="spare", preemptible_after=0)
    script = {"script": {"mode": 0o100700, "encoding": "utf-8", "data": "#" * 2**20}}

    instance.start(normal)
    instance.start(standby, RUNNING)
    print(f"CPU time per job, with {RUNNING} preemptible jobs running (medians of {ROUNDS} rounds)")
    print(f"{'':<28}{'no plugin':>13}{'killbot':>13}{'ratio':>8}")
    compare(instance, "no pressure", brief(), 200)
    compare(instance, "1 MB batch scripts", brief(files=script), 10)
    # It lacks one node, so every pass weighs every running job and ends none.
    instance.submit(jobspec(SPARE_NODES + RUNNING + 1, queue="full"))
    compare(instance, "pressure", brief(), 200)
    instance.submit(normal, RUNNING // 2)
    instance.submit(standby, RUNNING // 2)
    compare(instance, f"pressure, {RUNNING} pending", brief(), 200)
    instance.cancel_all()


main()
