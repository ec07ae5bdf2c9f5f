# SPDX-License-Identifier: LGPL-3.0-only
"""Learns what follows runs that are over, for waiters that watch one run at a time."""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional

import flux.job
from flux.job import JobID

from ._latest import ABSENT, UNKNOWN, Latest, ask


class Sequel(NamedTuple):
    """The next run, or else the job's final exit code and why it did not come back."""

    next: Optional[JobID]
    exit_code: int = 1
    no_requeue: Optional[str] = None


def is_end(event: Any) -> bool:
    is_fatal = event.name == "exception" and event.context["severity"] == 0
    return bool(is_fatal or event.name == "finish")


def may_come_back(events: Iterable[Any]) -> bool:
    """Whether the plugin must be asked. No other run keeps its waiter for a plugin that is out."""
    marks, deadline, end = set(), 0.0, None
    for event in events:
        if event.name == "killbot":
            marks.add(event.context.get("what"))
            deadline = max(deadline, event.context.get("deadline", 0.0))
        elif is_end(event):
            end = end or event
            if event.context.get("type") == "cancel":
                return False
    if end is None or "will-requeue" not in marks or "finished" in marks:
        return False
    if end.name == "exception":
        return bool(end.context["type"] != "timeout" or "cut" in marks)
    return "preempted" in marks or end.timestamp <= deadline


def run_may_come_back(handle: Any, job: JobID) -> bool:
    """The same by a run's id. One that Flux has purged may."""
    try:
        answer = handle.rpc("job-manager.getattr", {"id": int(job), "attrs": ["eventlog"]}).get()
    except OSError:
        return True
    return may_come_back(map(flux.job.EventLogEvent, answer["eventlog"]))


class _Run:
    def __init__(self, first: JobID) -> None:
        self.first = first
        self.callbacks: List[Callable[[Sequel], None]] = []
        self.obstacle: Optional[str] = None


class Sequels:
    """Runs that are over and may come back. One request asks about many."""

    def __init__(self, handle: Any, tell: Callable[[JobID, str], None] = lambda *_: None) -> None:
        self._handle, self._tell = handle, tell
        self._runs: Dict[JobID, _Run] = {}

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, job: JobID, first: JobID, callback: Callable[[Sequel], None]) -> None:
        self._runs.setdefault(job, _Run(first)).callbacks.append(callback)

    def poll(self) -> None:
        """Calls back for each run whose sequel is known by now."""
        jobs = list(self._runs)
        try:
            answers = dict(zip(jobs, ask(self._handle, jobs)))  # noqa: B905 (Python 3.6)
            # A plugin that was loaded after a purge knows the job only by its first id.
            for job in (job for job in jobs if answers[job] is None):
                found = ask(self._handle, [self._runs[job].first])[0]
                answers[job] = found and found._replace(next=None)
        except OSError as error:
            if error.errno not in ABSENT:
                raise
            for job in jobs if not isinstance(error, BlockingIOError) else []:
                self._note_obstacle(job, "killbot is not loaded")
            return
        for job, found in answers.items():
            sequel = self._judge(job, found)
            for callback in self._runs.pop(job).callbacks if sequel else []:
                assert sequel
                callback(sequel)

    def _judge(self, job: JobID, found: Optional[Latest]) -> Optional[Sequel]:
        if found is None:
            self._tell(job, UNKNOWN)
            return Sequel(None, 1, UNKNOWN)
        if found.id != job:
            successor = found.next or found.id
            self._tell(job, f"was preempted, and is requeued as {successor}")
            return Sequel(successor)
        if found.exit_code is None:
            self._note_obstacle(job, found.obstacle)
            return None
        if found.no_requeue:
            self._tell(job, f"was preempted, and is not requeued: {found.no_requeue}")
        return Sequel(None, found.exit_code, found.no_requeue)

    def _note_obstacle(self, job: JobID, obstacle: Optional[str]) -> None:
        if obstacle and obstacle != self._runs[job].obstacle:
            self._runs[job].obstacle = obstacle
            self._tell(job, f"was preempted, and waits to be requeued: {obstacle}")
