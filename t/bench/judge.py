# SPDX-License-Identifier: LGPL-3.0-only

"""Judges the plugin by what happened to the jobs, and not by its own records."""

from collections import Counter
from collections.abc import Callable
from enum import Enum
from statistics import fmean

from history import NEVER, History, Job

# The plugin's clock is not quite the eventlog's.
CLOCK_ERROR = 0.05


class Verdict(Enum):
    # A normal job took one of the victim's nodes.
    USEFUL = "useful"
    # None did, and the preemptor started elsewhere.
    NEEDLESS = "needless"
    # None did, and the preemptor did not start.
    FUTILE = "futile"


# Of a victim and its preemptor. None if it is too early to tell.
Rule = Callable[[History, Job, Job], Verdict | None]


def within(seconds: float) -> Rule:
    """Only what starts this soon after the kill counts."""

    def rule(history: History, victim: Job, preemptor: Job) -> Verdict | None:
        limit = victim.killed.time + seconds
        if history.now.time < limit:
            return None
        heirs = (job for job in heirs_of(history, victim) if job.started.time <= limit)
        if any(not job.is_standby for job in heirs):
            return Verdict.USEFUL
        return Verdict.NEEDLESS if preemptor.started.time <= limit else Verdict.FUTILE

    return rule


def by_order(history: History, victim: Job, preemptor: Job) -> Verdict | None:
    """A node is lost once a standby job has any of the victim's cores on it, however late."""
    left = dict(victim.cores)
    for heir in heirs_of(history, victim):
        ranks = left.keys() & heir.cores.keys()
        if ranks and not heir.is_standby:
            return Verdict.USEFUL
        for rank in ranks:
            if left[rank] & heir.cores[rank]:
                del left[rank]
        if not left:
            return Verdict.NEEDLESS if preemptor.started < heir.started else Verdict.FUTILE
    return None


def heirs_of(history: History, victim: Job) -> list[Job]:
    """The jobs that started on its nodes after the kill, in order."""
    later = (job for job in history.jobs.values() if victim.killed < job.started < NEVER)
    heirs = (job for job in later if job.cores.keys() & victim.cores.keys())
    return sorted(heirs, key=lambda job: job.started)


def is_wrong(history: History, victim: Job, grace: float) -> bool:
    """It was a normal job, was not ended for one, or did not have its grace."""
    preemptor, warning = history.jobs.get(victim.preemptor or 0), victim.standing_warning
    if not victim.is_standby or not preemptor or preemptor.is_standby or not warning:
        return True
    return victim.killed.time + CLOCK_ERROR < max(warning.deadline, warning.decided + grace)


def stranded(history: History) -> int:
    """Pending jobs that are not as they were submitted. A job's own priority is its urgency."""
    return sum(
        job.priorities[-1:] != [job.urgency]
        or job.is_steered
        or job.events["dependency-add"] > job.events["dependency-remove"]
        for job in history.jobs.values()
        if job.is_pending
    )


def judge(history: History, rule: Rule, grace: float) -> dict[str, float]:
    """`kills` counts those that could be judged, and `futile` and `needless` are shares of it."""
    jobs = history.jobs
    victims = [job for job in jobs.values() if job.killed < NEVER]
    verdicts = Counter(
        rule(history, job, jobs[job.preemptor]) for job in victims if job.preemptor in jobs
    )
    kills = verdicts.total() - verdicts[None]
    warnings = sum(len(job.warnings) for job in jobs.values())
    distinct = sum(len({it.preemptor for it in job.warnings}) for job in jobs.values())
    return {
        "kills": kills,
        "wrong": sum(is_wrong(history, job, grace) for job in victims),
        "futile": verdicts[Verdict.FUTILE] / max(kills, 1),
        "needless": verdicts[Verdict.NEEDLESS] / max(kills, 1),
        "rewarned": (warnings - distinct) / max(warnings, 1),
        "reprioritized": history.priority_changes / max(len(jobs), 1),
    }


def mean_wait(history: History) -> float:
    """Of normal jobs, with those that still wait counted until now."""
    normal = (job for job in history.jobs.values() if not job.is_standby)
    return fmean(min(job.started, history.now).time - job.submitted.time for job in normal)


def output(history: History, since: float) -> float:
    """The mean number of cores at work in jobs that were not killed."""
    core_seconds = sum(
        sum(map(len, job.cores.values()))
        * max(0, min(job.finished, history.now).time - max(job.started.time, since))
        for job in history.jobs.values()
        if job.killed == NEVER
    )
    return core_seconds / (history.now.time - since)
