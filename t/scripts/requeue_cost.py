# SPDX-License-Identifier: LGPL-3.0-only

"""What is written to the KVS as more and more victims are requeued.

Usage: flux python requeue_cost.py killbot.so [VICTIMS...]

The control ends as many jobs and submits as many anew, with no plugin.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))
from instance import Instance, enter, jobspec, wait_until  # noqa: E402

COUNTS = [int(word) for word in sys.argv[2:]] or [100, 400, 2000]
# Of the bytes for each victim, from the fewest victims to the most.
MOST_GROWTH = 1.5
CORES = 100


def written(instance: Instance) -> int:
    """Bytes in the content store, which keeps every version of every value and directory."""
    instance.wait_until_quiet()
    instance.handle.rpc("content.flush").get()
    return int(instance.handle.rpc("content-sqlite.stats-get").get()["dbfile_size"])


def main() -> None:
    nodes = -(-max(COUNTS) // CORES)
    instance = enter(
        [
            f"--conf=fake-resources.nnodes={nodes}",
            f"--conf=fake-resources.cores-per-node={CORES}",
            "--conf=modules.alternatives.sched=sched-fluxion-qmanager",
            "--conf=sched-fluxion-resource.match-policy=first",
        ]
    )
    spec = jobspec(cores=1, preemptible_after=0, killbot={"requeue": 1})

    def cost(count: int, has_plugin: bool) -> float:
        instance.start_queues()
        victims = instance.start(spec, count)
        instance.ask("queue-start", start=False, nocheckpoint=True, all=True)
        before = written(instance)
        if has_plugin:
            for start in range(0, count, 100):
                instance.ask("killbot.preempt", ids=victims[start : start + 100])
            wait_until(lambda: instance.ask("killbot.status")["orders"] == 0)
            instance.time_of(victims[-1], "clean")
            wait_until(lambda: instance.ask("killbot.status")["owed-requeue-count"] == 0)
            wait_until(lambda: instance.active_jobs() == count)
        else:
            instance.cancel_all()
            instance.submit(spec, count)
        each = (written(instance) - before) / count
        instance.cancel_all()
        return each

    costs = []
    print("victims  bytes for each  over the control's")
    for count in COUNTS:
        control = cost(count, False)
        with instance.killbot():
            costs.append(cost(count, True))
        print(f"{count:7}  {costs[-1]:14.0f}  {costs[-1] / control:18.1f}", flush=True)
    growth = costs[-1] / costs[0]
    print(f"growth of the bytes for each victim: {growth:.2f} (at most {MOST_GROWTH})")
    sys.exit(growth > MOST_GROWTH)


main()
