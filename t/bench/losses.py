# SPDX-License-Identifier: LGPL-3.0-only

"""Plays some days of an SWF trace in real Flux with a standby backlog, and counts the harvest.

Time is compressed, each processor is a node, and no job saves its work. The count is made from the
job manager's journal. flux-killbot must be beside the plugin, to replay the same jobs. The exit
status is 1 if the two harvests are far apart.
"""

import argparse
import json
import subprocess
import sys
import time
from math import ceil
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from history import NEVER, History
from instance import Json, enter, fake_nodes, jobspec
from journal import Journal
from judge import mean_wait

DAY = 86400
KILL_AFTER = 30
BACKLOG = 100
# As the simulator bounds its extra jobs by default.
WIDEST, LONGEST, SHORTEST = 32, DAY, 1
# Seconds on each time limit, for Fluxion rounds them and a mock job takes a moment to start.
MARGIN = 2
STANDBY: Json = {"preemptible_after": 0, "killbot": {"requeue": 10000}}
SEEDS = range(1, 6)
TOLERANCE = 0.1
PARTS = ("kept", "lost", "unfinished")


class Job(NamedTuple):
    submit: float
    runtime: float
    limit: float
    nodes: int

    def compressed(self, factor: float) -> "Job":
        runtime, limit = max(round(self.runtime / factor, 2), 0.01), ceil(self.limit / factor)
        return Job(self.submit / factor, runtime, limit + MARGIN, self.nodes)

    def jobspec(self, **system: Any) -> str:
        return jobspec(self.nodes, f"{self.runtime}s", queue="all", duration=self.limit, **system)


def read(path: Path, skip: float, days: float) -> list[Job]:
    rows = [line.split() for line in path.read_text().splitlines()]
    numbers = [[float(it) for it in row[:9]] for row in rows if row and row[0][0] != ";"]
    jobs = sorted(Job(it[1], it[3], max(it[3], it[8]), int(it[4])) for it in numbers)
    jobs = [it for it in jobs if it.submit >= jobs[0].submit + skip * DAY]
    jobs = [it._replace(submit=it.submit - jobs[0].submit) for it in jobs]
    return [it for it in jobs if it.submit <= days * DAY and it.runtime > 0 and it.nodes > 0]


def count(history: History, nodes: int, began: float, ended: float) -> dict[str, float]:
    """Shares of the time that normal jobs left idle."""
    sums = dict.fromkeys(("normal", *PARTS), 0.0)
    for job in history.jobs.values():
        stopped = min(job.finished, job.killed).time
        part = "unfinished" if stopped > ended else "lost" if job.killed < NEVER else "kept"
        stay = max(min(stopped, ended) - job.started.time, 0)
        sums[part if job.is_standby else "normal"] += len(job.cores) * stay
    return {part: sums[part] / (nodes * (ended - began) - sums["normal"]) for part in PARTS}


def in_flux(jobs: list[Job], nodes: int, factor: float) -> dict[str, float]:
    easy = "--conf=sched-fluxion-qmanager.queue-policy=easy"
    instance = enter([*fake_nodes(nodes), easy, "--conf=queues.all={}"])
    instance.start_queues()
    journal, dice = Journal(instance, "all"), Random(1)
    history, longest = journal.history, LONGEST / factor
    small = [it for it in jobs if it.nodes <= max(nodes // WIDEST, 1)]
    like = [it for it in small if SHORTEST <= it.runtime <= longest]
    extras = [it._replace(limit=min(it.limit, longest + MARGIN)).jobspec(**STANDBY) for it in like]
    unseen: list[int] = []

    def top_up() -> None:
        unseen[:] = [job for job in unseen if job not in history.jobs]
        waiting = sum(it.is_standby and it.is_pending for it in history.jobs.values())
        missing = max(BACKLOG - waiting - len(unseen), 0)
        unseen.extend(instance.submit_each(dice.choices(extras, k=missing), urgency=1))

    with instance.killbot(kill_after=KILL_AFTER / factor):
        began = time.time()
        for job in jobs:
            while (left := began + job.submit - time.time()) > 0:
                top_up()
                journal.read_for(min(left, 0.1))
            instance.submit(job.jobspec())
        ended = time.time()
        journal.catch_up()
        normal = [it for it in history.jobs.values() if not it.is_standby]
        journal.read_until(lambda: not any(it.is_pending for it in normal), "every job has started")
    return count(history, nodes, began, ended) | {"wait": mean_wait(history) * factor}


def in_simulator(
    command: Path, jobs: list[Job], nodes: int, factor: float, seed: int
) -> dict[str, float]:
    options = [f"--nodes={nodes}", "--cores=1", "--scheduler=easy", f"--seed={seed}"]
    options += [f"--standby-backlog={BACKLOG}", f"--backlog-time={LONGEST / factor}"]
    options += [f"--kill-after={KILL_AFTER / factor}", "--exit-delay=0"]
    rows = [",".join(Job._fields)]
    rows += [f"{it.submit:.3f},{it.runtime},{it.limit},{it.nodes}" for it in jobs]
    answer = subprocess.check_output(
        [command, "sim", "--json", *options], input="\n".join(rows), text=True
    )
    found = json.loads(answer)["policies"]["minkill"]
    shares = {part: found["account"][part] / found["account"]["left_idle"] for part in PARTS}
    return shares | {"wait": found["mean_wait_seconds"] * factor}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path, help="killbot.so, which must come first")
    parser.add_argument("trace", type=Path, help="such as KTH-SP2-1996-2.1-cln.swf")
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--skip", type=float, default=30, help="days to leave out")
    parser.add_argument("--days", type=float, default=5, help="days to play")
    parser.add_argument("--factor", type=float, default=720, help="by which time is compressed")
    args = parser.parse_args()
    plain = read(args.trace, args.skip, args.days)
    jobs = [job.compressed(args.factor) for job in plain]
    if len(jobs) < 2:
        sys.exit("those days have no jobs: see --skip and --days")
    command = args.plugin.with_name("flux-killbot")
    real = in_flux(jobs, args.nodes, args.factor)
    same = [in_simulator(command, jobs, args.nodes, args.factor, seed) for seed in SEEDS]
    slow = [in_simulator(command, plain, args.nodes, 1, seed) for seed in SEEDS]

    print(f"{len(jobs)} jobs; shares of the idle time, and the mean wait in the trace's seconds")
    for place, runs in (("Flux", [real]), ("simulator", same), ("not compressed", slow)):
        cells = [f"{part} {fmean(run[part] for run in runs):.2f}" for part in PARTS]
        kept = sorted(run["kept"] for run in runs)
        spread = f"; kept {kept[0]:.2f} to {kept[-1]:.2f} by seed" if len(runs) > 1 else ""
        print(f"{place:<16}{', '.join(cells)}, wait {fmean(it['wait'] for it in runs):.0f}{spread}")
    if abs(real["kept"] - fmean(run["kept"] for run in same)) > TOLERANCE:
        sys.exit(f"the harvests are more than {TOLERANCE} apart")


if __name__ == "__main__":
    main()
