# SPDX-License-Identifier: LGPL-3.0-only

"""Plays three banks that share a busy centre in real Flux, under flux-accounting.

Each bank is quiet and busy by turns, and when it is busy asks for most of the machine. A dry run
beside it is the control. Both are judged from the job manager's journal, by the manual's rules.

The exit status is 1 if a job within its share was preempted, or over 2% of the kills were futile.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from random import Random
from statistics import fmean, quantiles

from centre import SCHEDULERS, Centre, limit, skewed
from history import NEVER, History, Job, Moment
from instance import Instance, enter, jobspec
from journal import Journal

Figures = dict[str, float]

SHARES = {"physics": 50, "chemistry": 30, "biology": 20}
CENTRE = Centre(
    nodes=60, cores=4, load=0.9, backlog=0,
    delay=1, epilog=1, normal_runtime=30, standby_runtime=0,
)  # fmt: skip
WIDTHS = (1, 1, 2, 2, 4, 8)
# The mean lengths of a bank's spells, in seconds. On average one bank is busy at a time.
BUSY, QUIET = 15, 30
# Seconds that a freed node may take to be allocated, on top of the longest epilog.
SLACK = 3
# What a quiet bank asks for, as a part of what a busy one does.
TRICKLE = 0.1


def arrivals(seed: int, seconds: float) -> Iterator[tuple[float, str]]:
    """Jobspecs with their times, a bank at a time."""
    for bank in SHARES:
        dice, now = Random(f"{bank} {seed}"), 0.0
        work = fmean(WIDTHS) * fmean(skewed(dice, CENTRE.normal_runtime) for _ in range(1000))
        is_busy, turns_at = bank == "physics", dice.uniform(0.5, 1.5) * BUSY
        while now < seconds:
            rate = CENTRE.load * CENTRE.nodes / work * (1 if is_busy else TRICKLE)
            now += dice.expovariate(rate)
            if now > turns_at:
                now, is_busy = turns_at, not is_busy
                turns_at += dice.uniform(0.5, 1.5) * (BUSY if is_busy else QUIET)
            elif now < seconds:
                runtime = skewed(dice, CENTRE.normal_runtime)
                terms = {"bank": bank, "queue": "standby", "duration": limit(dice, runtime)}
                wishes = {"preemptible_after": 0, "killbot": {"requeue": 100}}
                yield now, jobspec(dice.choice(WIDTHS), f"{runtime:.2f}s", 0, **terms, **wishes)


def load_accounting(instance: Instance) -> None:
    """With no limit that a job could reach."""
    instance.ask("jobtap", load="mf_priority.so")
    limits = ("max_running_jobs", "max_active_jobs", "max_sched_jobs", "max_nodes", "max_cores")
    user = {"userid": os.getuid(), "def_bank": "physics", "fairshare": 0.5, "active": 1}
    user |= {"queues": "", "projects": "*", "def_project": "*"} | dict.fromkeys(limits, 2**31 - 1)
    instance.ask("mf_priority.rec_update", data=[{**user, "bank": bank} for bank in SHARES])


def share_of(job: Job) -> float:
    return CENTRE.nodes * SHARES[job.bank] / 100


def active(history: History, bank: str, at: Moment) -> list[Job]:
    jobs = (job for job in history.jobs.values() if job.bank == bank)
    return [job for job in jobs if job.submitted <= at <= min(job.finished, job.killed)]


def was_entitled(history: History, job: Job) -> bool:
    """From its submission on: it fits in the share on top of all its bank's other active jobs."""
    return sum(it.nodes for it in active(history, job.bank, job.submitted)) <= share_of(job)


def was_borrowed(history: History, victim: Job) -> bool:
    jobs = active(history, victim.bank, victim.killed)
    return sum(it.nodes for it in jobs if it.started <= victim.started) > share_of(victim)


def judge(history: History) -> Figures:
    jobs, now = history.jobs, history.now
    entitled = [job for job in jobs.values() if was_entitled(history, job)]
    waits = [min(job.started, now).time - job.submitted.time for job in entitled]
    window = CENTRE.epilog + SLACK
    victims = [job for job in jobs.values() if job.killed.time + window < now.time]

    def is_futile(victim: Job) -> bool:
        started = jobs[victim.preemptor].started if victim.preemptor else NEVER
        return started.time > victim.killed.time + window

    return {
        "jobs": len(jobs),
        "entitled": len(entitled),
        "entitled-wait": fmean(waits),
        "entitled-wait-95%": quantiles(waits, n=20)[-1],
        "kills": len(victims),
        "futile": sum(map(is_futile, victims)),
        "within-share": sum(not was_borrowed(history, job) for job in victims),
    }


def play(args: argparse.Namespace) -> Figures:
    """In a new instance, of which only the queue that has every node is used."""
    instance = enter(CENTRE.options(args.scheduler))
    instance.start_queues()
    instance.ask("jobtap", load="perilog.so")
    load_accounting(instance)
    journal, banks = Journal(instance, "standby"), {it: {"share": SHARES[it]} for it in SHARES}
    times = {"kill_after": CENTRE.delay, "grace": CENTRE.delay}
    with instance.killbot(banks=banks, dry_run=args.role == "dry-run", **times):
        began = time.time()
        for due, spec in sorted(arrivals(args.seed, args.seconds)):
            journal.read_for(began + due - time.time())
            instance.submit(spec)
        journal.catch_up()
    return judge(journal.history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", help="killbot.so, which must come first")
    parser.add_argument("--scheduler", choices=SCHEDULERS, default="fluxion-easy")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--role", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.role:
        print(json.dumps(play(args)))
        return
    # At once, so that a change in the machine's speed is the same for both.
    commands = [["flux", "python", *sys.argv, f"--role={role}"] for role in ("plugin", "dry-run")]
    players = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    answers = [player.communicate()[0] for player in players]
    if any(player.returncode for player in players):
        sys.exit("an instance failed")
    figures, control = map(json.loads, answers)
    print(f"Three banks under {args.scheduler}, seed {args.seed}\n{'':<18}{'shares':>9}{'none':>9}")
    for name, value in figures.items():
        print(f"{name:<18}{round(value, 2):>9g}{round(control[name], 2):>9g}")
    kills = figures["kills"]
    if figures["within-share"] or figures["futile"] > 0.02 * kills or not kills:
        sys.exit(1)


if __name__ == "__main__":
    main()
