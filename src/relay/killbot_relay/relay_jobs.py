# SPDX-License-Identifier: LGPL-3.0-only
"""The jobs within a warned instance: signals each, and learns how it took that."""

# ruff: noqa: UP006, UP035, UP045

import os
import sys
import time
from typing import Any, Dict, Iterable, List, Set

from flux.constants import FLUX_JOB_STATE_PENDING, FLUX_JOB_STATE_RUNNING
from relay_wire import REPORT, Event, Job, last_memo, parsed

EXEC_EVENTLOG = "guest.exec.eventlog"


class Jobs:
    def __init__(self, instance: Any) -> None:
        self._instance = instance
        self._signal = 0
        self.running: Set[int] = set()
        # Those that have had the latest signal, and when each first had one.
        self._told: Set[int] = set()
        self._signalled: Dict[int, float] = {}
        self._nested: Set[int] = set()
        self._unreachable: Set[int] = set()
        # For each signalled job that has ended, whether it handled the signal.
        self.outcomes: Dict[int, bool] = {}

    def warn(self, signal: int) -> None:
        self._signal, self._told = signal, set()

    def look(self) -> None:
        """A job may have been starting when the queues were stopped, so each look may signal."""
        self.running = self._list(FLUX_JOB_STATE_RUNNING, most=0)
        self._tell(self.running - self._told)
        ended = set(self._signalled) - self.running - set(self.outcomes)
        for job, eventlog in self._read(ended, "eventlog").items():
            self.outcomes[job] = _has_saved(eventlog, job in self._nested)

    def has_pending(self) -> bool:
        return bool(self._list(FLUX_JOB_STATE_PENDING, most=1))

    def are_saving(self) -> bool:
        return len(self.outcomes) < len(self._signalled)

    def has_lost_a_task(self) -> bool:
        """Also one task of a job whose others run on."""
        if self.outcomes:
            return True
        for eventlog in self._read(self._nested, "eventlog").values():
            if last_memo(eventlog, REPORT)["exited"]:
                return True
        return any(
            event["name"] == "shell.task-exit" and event["timestamp"] >= self._signalled[job]
            for job, eventlog in self._read(self._signalled, EXEC_EVENTLOG).items()
            for event in eventlog
        )

    def lift(self) -> None:
        for job in self._nested:
            Job(self._instance, job).order(None)

    def _tell(self, jobs: Set[int]) -> None:
        # A signal sent before a job's shell has started is lost.
        shells = self._read(jobs, EXEC_EVENTLOG)
        started = [job for job in jobs if _is_executing(shells[job])]
        jobspecs, eventlogs = self._read(started, "jobspec"), self._read(started, "eventlog")
        for job in started:
            now = time.time()
            if last_memo(eventlogs[job], REPORT):
                self._nested.add(job)
                Job(self._instance, job).order(self._signal)
            elif last_memo(eventlogs[job], "uri") or any(map(_starts_brokers, jobspecs[job])):
                if job not in self._unreachable:
                    self._unreachable.add(job)
                    print(f"job {job} gets no signal while no relay runs in it", file=sys.stderr)
                continue
            else:
                Job(self._instance, job).signal(self._signal)
            self._told.add(job)
            self._signalled.setdefault(job, now)

    def _list(self, states: int, most: int) -> Set[int]:
        request = {"max_entries": most, "attrs": [], "constraint": {"states": [states]}}
        return {job["id"] for job in self._instance.rpc("job-list.list", request).get()["jobs"]}

    def _read(self, jobs: Iterable[int], key: str) -> Dict[int, List[Event]]:
        lookups = {job: Job(self._instance, job).look_up(key) for job in jobs}
        return {job: parsed(lookup, key) for job, lookup in lookups.items()}


def _is_executing(exec_eventlog: List[Event]) -> bool:
    names = {event["name"] for event in exec_eventlog}
    return "shell.start" in names and "complete" not in names


def _starts_brokers(jobspec: Any) -> bool:
    program, *arguments = jobspec["tasks"][0]["command"]
    is_flux = os.path.basename(program) == "flux" and arguments[:1] in (["broker"], ["start"])
    return is_flux or "batch" in jobspec["attributes"].get("system", {})


def _has_saved(eventlog: List[Event], is_nested: bool) -> bool:
    if is_nested:
        return bool(last_memo(eventlog, REPORT)["saved"])
    status = next((it["context"]["status"] for it in eventlog if it["name"] == "finish"), None)
    # Shells, Flux's too, exit with 128 plus the signal that ended a child.
    return status is not None and os.WIFEXITED(status) and os.WEXITSTATUS(status) <= 128
