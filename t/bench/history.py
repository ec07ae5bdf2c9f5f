# SPDX-License-Identifier: LGPL-3.0-only

"""What has happened to each job, put together from the job manager's events."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from flux.idset import IDset

Json = dict[str, Any]


class Event(NamedTuple):
    job: int
    name: str
    time: float
    context: Json
    # The jobspec for `submit`, and R for `alloc`.
    attachment: Json


class Moment(NamedTuple):
    """An event's place among all events, and its time."""

    order: float
    time: float


NEVER = Moment(inf, inf)


class Warned(NamedTuple):
    preemptor: int
    decided: float
    deadline: float


@dataclass
class Job:
    is_standby: bool
    urgency: int
    submitted: Moment
    constraints: Json | None
    bank: str = ""
    # That it asks for, if it names any.
    nodes: int = 0
    started: Moment = NEVER
    finished: Moment = NEVER
    killed: Moment = NEVER
    # By rank.
    cores: dict[int, set[int]] = field(default_factory=dict)
    priorities: list[int] = field(default_factory=list)
    warnings: list[Warned] = field(default_factory=list)
    standing_warning: Warned | None = None
    preemptor: int | None = None
    is_steered: bool = False
    events: Counter[str] = field(default_factory=Counter)

    @property
    def is_pending(self) -> bool:
        return not (self.events["alloc"] or self.events["clean"])


class History:
    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}
        self.now = Moment(0, 0)
        self.kills = 0
        self.allocations_held = 0
        # A job's first priority is no change.
        self.priority_changes = 0

    def add(self, event: Event) -> None:
        self.now = Moment(self.now.order + 1, event.time)
        context = event.context
        if event.name == "submit":
            system = event.attachment["attributes"]["system"]
            is_standby, constraints = "preemptible-after" in system, system.get("constraints")
            self.jobs[event.job] = Job(is_standby, context["urgency"], self.now, constraints)
            for vertex in event.attachment.get("resources", []):
                self.jobs[event.job].nodes += vertex["count"] if vertex["type"] == "node" else 0
            self.jobs[event.job].bank = system.get("bank", "")
        job = self.jobs[event.job]
        job.events[event.name] += 1
        if event.name == "priority":
            self.priority_changes += bool(job.priorities)
            job.priorities.append(context["priority"])
        elif event.name == "alloc":
            job.started = self.now
            self.allocations_held += 1
            for group in event.attachment["execution"]["R_lite"]:
                cores = set(IDset(group["children"]["core"]))
                job.cores.update(dict.fromkeys(IDset(group["rank"]), cores))
        elif event.name == "free":
            self.allocations_held -= 1
        elif event.name == "finish":
            job.finished = self.now
        elif event.name == "jobspec-update" and "attributes.system.constraints" in context:
            job.is_steered = (context["attributes.system.constraints"] or None) != job.constraints
        elif event.name == "exception" and (context["type"], context["severity"]) == ("preempt", 0):
            self.kills += job.killed == NEVER
            job.killed = min(job.killed, self.now)
        elif event.name == "killbot":
            self._add_mark(job, context)

    def _add_mark(self, job: Job, mark: Json) -> None:
        if mark["what"] == "warned":
            job.standing_warning = Warned(mark["for"], mark["decided"], mark["deadline"])
            job.warnings.append(job.standing_warning)
        elif mark["what"] == "reprieved":
            job.standing_warning = None
        elif mark["what"] == "preempted":
            job.preemptor = mark["for"]
