"""The time from kill-after to a job's start, over that when its victims are ended by hand.

Usage: latency.py killbot.so [ROUNDS]

The hand is a program that is already connected and knows the victims.
"""

import sys
import time
from statistics import median

import flux.job
from instance import Instance, enter, jobspec

ROUNDS = int(sys.argv[2]) if len(sys.argv) > 2 else 31
NODES, NEEDED = 4, 2
KILL_AFTER = 0.5


def fill(instance: Instance) -> list[int]:
    jobs = [instance.start(jobspec(mock=None, preemptible_after=0))[0] for _ in range(NODES)]
    for job in jobs:
        flux.job.event_wait(instance.handle, job, "shell.start", "guest.exec.eventlog")
    return jobs


def one_round(instance: Instance, by_hand: bool) -> float:
    victims = fill(instance)[-NEEDED:]
    waiter = instance.submit(jobspec(NEEDED, mock=None))[0]
    due = instance.time_of(waiter, "priority") + KILL_AFTER
    if by_hand:
        time.sleep(max(0.0, due - time.time()))
        due = time.time()
        for future in [flux.job.cancel_async(instance.handle, job) for job in victims]:
            future.get()
    # Watching an eventlog would slow what it times.
    time.sleep(max(0.0, due + 0.3 - time.time()))
    took = instance.time_of(waiter, "start") - due
    instance.cancel_all()
    return took


def main() -> None:
    instance = enter([f"--test-size={NODES}", "--conf=modules.alternatives.sched=sched-simple"])
    hand, plugin = [], []
    for _ in range(ROUNDS):
        hand.append(one_round(instance, by_hand=True))
        with instance.killbot(kill_after=KILL_AFTER):
            plugin.append(one_round(instance, by_hand=False))
    print(f"From kill-after to the start, with real processes (medians of {ROUNDS} rounds)")
    print(f"by hand {median(hand) * 1e3:.1f} ms, killbot {median(plugin) * 1e3:.1f} ms,", end=" ")
    print(f"ratio {median(plugin) / median(hand):.2f}")


main()
