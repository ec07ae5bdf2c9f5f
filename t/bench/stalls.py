"""How long the job manager keeps a ping waiting while the plugin does its largest tasks.

Usage: stalls.py killbot.so [RUNNING]

A stall is counted in the job manager's CPU time, which leaves out other processes' turns.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any

from instance import Instance, enter, fake_nodes, jobspec, wait_until

RUNNING = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000
VICTIMS = RUNNING // 5
# A forked process would share its parent's connection.
PROCESSES = get_context("spawn")


def ping(ready: Any, done: Any, longest: Any) -> None:
    instance = Instance("")
    ready.set()
    while not done.is_set():
        began, cpu = time.monotonic(), instance.cpu_seconds()
        instance.ask("ping")
        stall = min(time.monotonic() - began, instance.cpu_seconds() - cpu)
        longest.value = max(longest.value, stall)
        time.sleep(0.001)


@contextmanager
def watching(stalls: dict[str, float], task: str) -> Iterator[None]:
    ready, done, longest = PROCESSES.Event(), PROCESSES.Event(), PROCESSES.Value("d", 0.0)
    pinger = PROCESSES.Process(target=ping, args=(ready, done, longest))
    pinger.start()
    ready.wait()
    yield
    done.set()
    pinger.join()
    stalls[task] = longest.value


def read_pages(instance: Instance, service: str) -> None:
    page = instance.ask(f"killbot.{service}")
    while page["next"]:
        page = instance.ask(f"killbot.{service}", after=page["next"])


def wait_for_priority(instance: Instance, job: int, priority: int) -> None:
    def has_it() -> bool:
        events = instance.ask("getattr", id=job, attrs=["eventlog"])["eventlog"]
        priorities = [event["context"] for event in events if event["name"] == "priority"]
        return len(priorities) > 1 and priorities[-1]["priority"] == priority

    wait_until(has_it)


def main() -> None:
    instance = enter([*fake_nodes(RUNNING), "--conf=sched-fluxion-qmanager.queue-policy=easy"])
    standby = jobspec(preemptible_after=0)
    stalls: dict[str, float] = {}

    cpu = instance.cpu_seconds()
    instance.start(standby, VICTIMS)
    with watching(stalls, "loop"):
        instance.cancel_all()
    one_job, one_loop = (instance.cpu_seconds() - cpu) / VICTIMS, stalls.pop("loop")

    instance.start(standby, RUNNING)
    with instance.killbot(kill_after=0):
        with watching(stalls, f"report on {RUNNING} jobs"):
            instance.ask("killbot.status")
            instance.ask("killbot.cluster")
            read_pages(instance, "list")
            read_pages(instance, "jobs")
        with watching(stalls, f"preempt {VICTIMS} jobs"):
            instance.start(jobspec(VICTIMS))
    backlog = instance.submit(standby, RUNNING)
    with instance.killbot(kill_after=0, grace="1h"):
        with watching(stalls, f"hold {RUNNING}, warn {VICTIMS}"):
            waiter = instance.submit(jobspec(VICTIMS))[0]
            wait_for_priority(instance, backlog[0], 0)
            wait_until(lambda: instance.ask("killbot.status")["counters"]["warnings"] == VICTIMS)
        with watching(stalls, "release and reprieve them"):
            instance.ask("raise", id=waiter, type="cancel", severity=0)
            wait_for_priority(instance, backlog[-1], 16)
            time.sleep(5)
    instance.cancel_all()

    print(f"Longest stall. One job takes {one_job * 1e6:.0f} us;", end=" ")
    print(f"raising {VICTIMS} exceptions in one loop stalls for {one_loop * 1e3:.0f} ms.")
    print(f"{'':<28}{'stall':>10}{'in jobs':>10}{'of the loop':>13}")
    for task, stall in stalls.items():
        print(f"{task:<28}{stall * 1e3:>7.1f} ms{stall / one_job:>10.1f}{stall / one_loop:>13.3f}")


if __name__ == "__main__":
    main()
