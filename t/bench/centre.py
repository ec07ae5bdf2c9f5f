# SPDX-License-Identifier: LGPL-3.0-only

"""A made-up computing centre with three overlapping queues, in compressed time."""

import json
from dataclasses import dataclass
from math import ceil
from random import Random
from statistics import fmean
from typing import NamedTuple

from instance import DEFAULT_URGENCY, jobspec, queues_on

SCHEDULERS = ("simple", "fluxion", "fluxion-easy", "fluxion-hybrid", "fluxion-conservative")
# Fair share would spread priorities like this.
URGENCIES = (13, 16, 16, 16, 17, 21)


class Request(NamedTuple):
    queue: str
    # Whole nodes, or else `cores` of one.
    nodes: int
    cores: int
    runtime: float
    limit: int
    urgency: int = DEFAULT_URGENCY

    def jobspec(self) -> str:
        promise = {"preemptible_after": 0} if self.queue == "standby" else {}
        mock, system = f"{self.runtime:.2f}s", {"queue": self.queue, "duration": self.limit}
        return jobspec(self.nodes, mock, self.cores, **system, **promise)


@dataclass(frozen=True)
class Centre:
    nodes: int
    cores: int
    # The share of the nodes that normal jobs ask for.
    load: float
    backlog: int
    # Seconds. `delay` is both kill-after and the grace; the others are the longest.
    delay: float
    epilog: float
    normal_runtime: float
    standby_runtime: float

    def options(self, scheduler: str) -> list[str]:
        """For `flux start`."""
        ranks = range(self.nodes)
        queues = {"debug": ranks[: self.nodes // 6], "batch": ranks[self.nodes // 12 :]}
        # Process ids stand in for dice.
        epilog = ["sh", "-c", f"sleep $(($$ * 7919 % {round(self.epilog * 1000)}))e-3"]
        config = {
            "fake-resources.nnodes": self.nodes,
            "fake-resources.cores-per-node": self.cores,
            "job-manager.epilog": {"command": epilog, "per-rank": False},
        }
        if scheduler == "simple":
            config["modules.alternatives"] = dict.fromkeys(("sched", "feasibility"), "sched-simple")
        else:
            config["modules.alternatives.sched"] = "sched-fluxion-qmanager"
            config["sched-fluxion-qmanager.queue-policy"] = scheduler.partition("-")[2] or "fcfs"
            config["sched-fluxion-resource.match-policy"] = "first"
            config["sched-fluxion-resource.match-format"] = "rv1_nosched"
        options = [f"--conf={key}={json.dumps(value)}" for key, value in config.items()]
        return options + queues_on({**queues, "standby": ranks})

    def normal_job(self, dice: Random) -> Request:
        urgency = dice.choice(URGENCIES)
        if dice.random() < 0.15:
            runtime = dice.uniform(0.05, 0.25) * self.normal_runtime
            return Request("debug", dice.randint(1, 2), 0, runtime, limit(dice, runtime), urgency)
        # Each width is less common than half of it, up to a third of the machine.
        widths = [2**power for power in range((self.nodes // 3).bit_length())]
        nodes = dice.choices(widths, [width**-0.8 for width in widths])[0]
        cores = dice.randint(2, self.cores) if dice.random() < 0.15 else 0
        runtime = skewed(dice, self.normal_runtime)
        return Request("batch", nodes, cores, runtime, limit(dice, runtime), urgency)

    def standby_job(self, dice: Random) -> Request:
        cores = dice.randint(1, self.cores // 2) if dice.random() < 0.3 else 0
        nodes, runtime = dice.choice((1, 1, 1, 1, 2, 4)), skewed(dice, self.standby_runtime)
        return Request("standby", nodes, cores, runtime, limit(dice, runtime))

    def arrival_rate(self) -> float:
        """Normal jobs a second."""
        dice = Random(0)
        sample = (self.normal_job(dice) for _ in range(4000))
        node_seconds = fmean(
            (job.cores / self.cores or job.nodes) * (job.runtime + self.epilog / 2)
            for job in sample
        )
        return self.load * self.nodes / node_seconds


def skewed(dice: Random, longest: float) -> float:
    return dice.triangular(0.05, 1, 0.1) * longest


def limit(dice: Random, runtime: float) -> int:
    """Users ask for more than they need."""
    return ceil(runtime * dice.uniform(1.2, 3)) + 2
