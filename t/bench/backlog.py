# SPDX-License-Identifier: LGPL-3.0-only

"""What a one-node plan costs behind a long standby backlog, over what it costs with none.

Standby jobs fill the nodes, from a queue of their own, under Fluxion's EASY policy. A round runs
from the submission of a normal job until it has come and gone, and standby has its node again.
The control has no plugin: the backlog is submitted on hold, and this program cancels each victim.

The exit status is 1 if a figure misses its target.
"""

import argparse
import sys
from statistics import median
from typing import NamedTuple

import flux.job
from instance import DEFAULT_URGENCY, Instance, enter, fake_nodes, jobspec
from journal import Journal

NODES = 8
MOST_CHANGES = 10
MOST_RATIO = 1.2


class Round(NamedTuple):
    # From the normal job's submission to its allocation.
    seconds: float
    priority_changes: int


class Stream:
    def __init__(self, instance: Instance) -> None:
        self.instance, self.journal = instance, Journal(instance, "batch")
        self.history = self.journal.history
        self.standby = jobspec(queue="standby", preemptible_after=0)
        self.normal = jobspec(queue="batch", mock="0.1s")

    def add_standby(self, count: int, urgency: int = DEFAULT_URGENCY) -> None:
        """Returns when each has its first priority."""
        for job in self.instance.submit_each([self.standby] * count, urgency):
            self.journal.read_until_event(job, "priority")

    def wait_until_full(self) -> None:
        self.journal.read_until(lambda: self.history.allocations_held == NODES, "nodes are full")

    def play_round(self) -> Round:
        changes, kills = self.history.priority_changes, self.history.kills
        preemptor = self.instance.submit(self.normal)[0]
        self.journal.read_until_event(preemptor, "clean")
        self.add_standby(1)
        self.wait_until_full()
        if self.history.kills != kills + 1:
            sys.exit(f"a one-node plan made {self.history.kills - kills} kills")
        job = self.history.jobs[preemptor]
        return Round(job.started.time - job.submitted.time, self.history.priority_changes - changes)

    def play(self, plans: int) -> list[Round]:
        return [self.play_round() for _ in range(plans)]

    def play_by_hand(self, count: int) -> list[Round]:
        rounds = []
        for _ in range(count):
            jobs = self.history.jobs.items()
            victim = next(key for key, it in jobs if it.events["alloc"] > it.events["free"])
            preemptor = self.instance.submit(self.normal)[0]
            flux.job.cancel(self.instance.handle, victim)
            self.journal.read_until_event(preemptor, "clean")
            self.add_standby(1)
            self.wait_until_full()
            job = self.history.jobs[preemptor]
            rounds.append(Round(job.started.time - job.submitted.time, 0))
        return rounds

    def settle(self) -> None:
        self.instance.wait_until_quiet()
        self.journal.catch_up()


def print_control(stream: Stream, backlog: int, plans: int) -> None:
    without = stream.play_by_hand((plans + 1) // 2)
    stream.add_standby(backlog, urgency=0)
    stream.settle()
    behind = stream.play_by_hand(plans)
    stream.instance.cancel_pending()
    stream.settle()
    without += stream.play_by_hand((plans + 1) // 2)
    baseline = median(it.seconds for it in without)
    print_row("no plugin, no backlog", without, baseline)
    print_row("no plugin, with the backlog", behind, baseline)


def print_row(name: str, rounds: list[Round], baseline: float) -> None:
    seconds = median(it.seconds for it in rounds)
    changes = [it.priority_changes for it in rounds]
    print(f"{name:<30}{seconds * 1e3:>9.1f} ms{seconds / baseline:>8.2f}", end="")
    print(f"{median(changes):>10g}{max(changes):>7}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", help="killbot.so, which must come first")
    parser.add_argument("--backlog", type=int, default=10_000, help="standby jobs kept waiting")
    parser.add_argument("--plans", type=int, default=30, help="in each part of the run")
    parser.add_argument("--kill-after", type=float, default=0, help="seconds")
    parser.add_argument("--count-only", action="store_true", help="time nothing, as in a test")
    args = parser.parse_args()
    options = [f"--conf=queues.{name}={{}}" for name in ("batch", "standby")]
    instance = enter(
        [*fake_nodes(NODES), *options, "--conf=sched-fluxion-qmanager.queue-policy=easy"]
    )
    instance.start_queues()
    stream = Stream(instance)
    # Half of the rounds with no backlog come after it, in case the machine's speed drifts.
    baseline_plans = 0 if args.count_only else (args.plans + 1) // 2
    with instance.killbot(kill_after=args.kill_after):
        stream.add_standby(NODES)
        stream.wait_until_full()
        without = stream.play(baseline_plans)
        stream.add_standby(args.backlog)
        if baseline_plans:
            instance.wait_until_quiet()
        on_arrival = stream.history.priority_changes - sum(it.priority_changes for it in without)
        first, *steady = stream.play(1 + args.plans)
        instance.cancel_pending()
        if baseline_plans:
            stream.settle()
        without += stream.play(baseline_plans)

    changes = [it.priority_changes for it in steady]
    is_met = max(changes) <= MOST_CHANGES
    print(f"One-node plans with {args.backlog} standby jobs waiting")
    print(f"Priority changes as they arrived: {on_arrival}")
    if args.count_only:
        print(f"In the first plan: {first.priority_changes}; in each of the others: {changes}")
    else:
        baseline = median(it.seconds for it in without)
        print(f"{'':<30}{'to start':>12}{'ratio':>8}{'changes':>10}{'most':>7}")
        print_row(f"no backlog (median of {len(without)})", without, baseline)
        print_row("the first plan", [first], baseline)
        print_row(f"the next {len(steady)} (median)", steady, baseline)
        print(f"{'target for those':<42}{MOST_RATIO:>8.2f}{MOST_CHANGES:>17}")
        print_control(stream, args.backlog, args.plans)
        is_met &= median(it.seconds for it in steady) <= MOST_RATIO * baseline
    if not is_met:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
