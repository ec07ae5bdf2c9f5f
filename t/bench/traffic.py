# SPDX-License-Identifier: LGPL-3.0-only

"""Plays a busy centre in real Flux, and judges the plugin from the job manager's journal.

Normal jobs arrive at random, and a standby backlog is kept full. The long run lasts for a set
time, beside two controls: a dry run, and the normal jobs alone. The short run is for tests: it
lasts until there are enough kills, and judges them by the order of events.

The exit status is 1 if a figure misses its target.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace
from random import Random

from centre import SCHEDULERS, Centre
from instance import Instance, enter
from journal import Journal
from judge import by_order, judge, mean_wait, output, stranded, within

Figures = dict[str, float]

LONG = Centre(
    nodes=96, cores=8, load=0.8, backlog=300,
    delay=2, epilog=4, normal_runtime=40, standby_runtime=90,
)  # fmt: skip
SHORT = Centre(
    nodes=16, cores=4, load=0.6, backlog=50,
    delay=0.3, epilog=0.6, normal_runtime=3, standby_runtime=40,
)  # fmt: skip
LONG_TARGETS = {
    "wrong": 0,
    "stranded": 0,
    "futile": 0.02,
    "needless": 0.1,
    "rewarned": 0.05,
    "reprioritized": 4,
    "extra-wait": 12,
    "output-lost": 0.2,
}
# One unlucky plan is a large share of so few kills.
SHORT_TARGETS = {
    "wrong": 0,
    "stranded": 0,
    "futile": 0.1,
    "needless": 0.25,
    "rewarned": 0.15,
    "reprioritized": 4,
}
ENOUGH_KILLS = 30
# The short run gives up after so many normal jobs.
MOST_JOBS = 300
# In the short run, arrivals pause while so many wait, or a slow machine would never run standby.
MOST_WAITING = 4
# Seconds that a freed node may take to be allocated, on top of the longest epilog.
SLACK = 2


class Traffic:
    """The users of a centre."""

    def __init__(self, instance: Instance, centre: Centre, seed: int) -> None:
        self.instance, self.centre = instance, centre
        self.journal = Journal(instance, "batch")
        self.history = self.journal.history
        # Separate dice give a control the same normal jobs at the same times.
        self.normal_dice, self.standby_dice = Random(f"normal {seed}"), Random(f"standby {seed}")
        self.rate = centre.arrival_rate()
        self.normal: list[int] = []
        self.standby: list[int] = []

    def waiting(self, ids: list[int]) -> int:
        jobs = self.history.jobs
        return sum(job not in jobs or jobs[job].is_pending for job in ids)

    def fill_backlog(self, extra: int = 0) -> None:
        missing = self.centre.backlog + extra - self.waiting(self.standby)
        requests = (self.centre.standby_job(self.standby_dice) for _ in range(missing))
        self.standby += self.instance.submit_each(request.jobspec() for request in requests)

    def arrive(self) -> float:
        """Returns the time until the next normal job."""
        request = self.centre.normal_job(self.normal_dice)
        self.normal += self.instance.submit_each([request.jobspec()], request.urgency)
        self.fill_backlog()
        return self.normal_dice.expovariate(self.rate)

    def play_for(self, seconds: float) -> Figures:
        began = due = time.time()
        while due < began + seconds:
            due += self.arrive()
            self.journal.read_for(due - time.time())
        self.journal.catch_up()
        figures = judge(self.history, within(self.centre.epilog + SLACK), self.centre.delay)
        return {**figures, "wait": mean_wait(self.history), "output": output(self.history, began)}

    def play_until_enough_kills(self) -> Figures:
        def kills_judged() -> float:
            return judge(self.history, by_order, self.centre.delay)["kills"]

        while len(self.normal) < MOST_JOBS and kills_judged() < ENOUGH_KILLS:
            self.journal.read_for(self.arrive())
            self.wait_for_starts(MOST_WAITING - 1)
        self.wait_for_starts(0)
        self.journal.catch_up()
        return judge(self.history, by_order, self.centre.delay)

    def wait_for_starts(self, left: int) -> None:
        self.journal.read_until(lambda: self.waiting(self.normal) <= left, "normal jobs start")


def play(args: argparse.Namespace, role: str) -> Figures:
    """In a new instance."""
    centre = SHORT if args.short else LONG
    given = {name: getattr(args, name) for name in ("load", "backlog")}
    centre = replace(centre, **{name: it for name, it in given.items() if it is not None})
    if role == "alone":
        centre = replace(centre, backlog=0)
    instance = enter(centre.options(args.scheduler))
    instance.start_queues()
    instance.ask("jobtap", load="perilog.so")
    traffic = Traffic(instance, centre, args.seed)
    with instance.killbot(kill_after=centre.delay, grace=centre.delay, dry_run=role != "plugin"):
        if centre.backlog:
            traffic.fill_backlog(extra=centre.nodes)
        if args.short:
            figures = traffic.play_until_enough_kills()
        else:
            figures = traffic.play_for(args.seconds)
    traffic.journal.catch_up()
    return {"jobs": len(traffic.normal), **figures, "stranded": stranded(traffic.history)}


def play_with_controls() -> Figures:
    """All at once, so that a change in the machine's speed is the same for each."""
    commands = [
        ["flux", "python", *sys.argv, f"--role={role}"] for role in ("plugin", "dry-run", "alone")
    ]
    players = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    answers = [player.communicate()[0] for player in players]
    if any(player.returncode for player in players):
        sys.exit("an instance failed")
    figures, dry_run, alone = map(json.loads, answers)
    return {
        **figures,
        "wait-ratio": figures["wait"] / dry_run["wait"],
        "extra-wait": figures["wait"] - alone["wait"],
        "output-lost": 1 - figures["output"] / dry_run["output"],
    }


def report(figures: Figures, targets: Figures, fewest_kills: int) -> bool:
    """Returns whether every target is met."""
    missed = [name for name, most in targets.items() if figures[name] > most]
    missed += ["kills"] if figures["kills"] < fewest_kills else []
    bounds = {name: f"at most {most}" for name, most in targets.items()}
    bounds["kills"] = f"at least {fewest_kills}"
    for name, value in figures.items():
        note = bounds.get(name, "") + (": MISSED" if name in missed else "")
        print(f"{name:<14}{round(value, 3):>9g}  {note}".rstrip())
    return not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", help="killbot.so, which must come first")
    parser.add_argument("--scheduler", choices=SCHEDULERS, default="fluxion-easy")
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=300, help="of the long run")
    parser.add_argument("--load", type=float, help="the share of nodes that normal jobs ask for")
    parser.add_argument("--backlog", type=int, help="standby jobs kept waiting")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.role:
        print(json.dumps(play(args, args.role)))
        return
    figures = play(args, "plugin") if args.short else play_with_controls()
    print(f"A busy centre under {args.scheduler}, seed {args.seed}")
    if not report(figures, SHORT_TARGETS if args.short else LONG_TARGETS, ENOUGH_KILLS):
        sys.exit(1)


if __name__ == "__main__":
    main()
