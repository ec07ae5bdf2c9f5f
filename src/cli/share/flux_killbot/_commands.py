# SPDX-License-Identifier: LGPL-3.0-only
"""Makes flux run, submit and bulksubmit follow. All that leans on their internals is here.

Each hook checks for what it leans on. Where that is gone, a requeue is refused.
"""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import os
import stat
import sys
from typing import Any, Dict, Iterator, List, Optional

from flux.idset import IDset
from flux.job import JobID, JobWatcher

from . import _submission
from ._attach import attach_to_each_run
from ._latest import pauses
from ._sequels import Sequel, Sequels, is_end, may_come_back

CHANGED = "this release of Flux has changed how {} waits; use flux submit and flux killbot wait"


def why_nothing_follows(command: str, args: Any, system: Dict[str, Any]) -> Optional[str]:
    """Why the command could not follow the job through a requeue."""
    flags = ",".join(getattr(args, "flags", None) or []).split(",")
    is_watched = getattr(args, "wait", None) or getattr(args, "watch", None)
    if command == "alloc":
        return "a requeued allocation would have nobody to use it; use flux batch"
    if command == "run":
        if not _can_follow_in_run():
            return CHANGED.format("flux run")
        if _is_input_piped(getattr(args, "input", None)):
            return "piped input cannot be read twice; use --input=FILE, <FILE or </dev/null"
        if getattr(args, "debug_emulate", False):
            return "a debugger cannot follow a job to its next run"
    elif is_watched and not _can_follow_in_watcher():
        return CHANGED.format(f"flux {command}")
    return _submission.why_nothing_follows(system, "waitable" in flags)


def _is_input_piped(option: Optional[str]) -> bool:
    """--input names a file, or the tasks that get standard input."""
    try:
        IDset(option or "")
        mode = os.fstat(0).st_mode
    except (ValueError, OSError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _can_follow_in_run() -> bool:
    """flux run ends by executing flux job attach."""
    main = getattr(getattr(sys.modules.get("flux.cli.run"), "RunCmd", None), "main", None)
    return main is not None and "execvp" in main.__code__.co_names


def follow_in_run() -> None:
    if _can_follow_in_run():
        vars(sys.modules["flux.cli.run"])["os"] = _AttachingOs()


class _AttachingOs:
    """The module os, as flux run sees it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(os, name)

    def execvp(self, program: str, argv: List[Any]) -> None:
        words = [os.fsdecode(word) for word in argv[1:-1]]
        sys.exit(attach_to_each_run([program, *words], JobID(argv[-1].decode())))


def _can_follow_in_watcher() -> bool:
    """--wait and --watch feed each job's events to one method of a JobWatcher."""
    used = getattr(sys.modules.get("flux.cli.base"), "JobWatcher", None)
    method = getattr(JobWatcher, "_event_watch_cb", None)
    takes = method.__code__.co_varnames[: method.__code__.co_argcount] if method else ()
    return used in (JobWatcher, _Watcher) and takes == ("self", "future", "job")


def follow_in_watcher() -> None:
    if _can_follow_in_watcher():
        vars(sys.modules["flux.cli.base"])["JobWatcher"] = _Watcher


class _Delivered:
    """A future whose event has been read already."""

    def __init__(self, event: Any, future: Any = None) -> None:
        self._event, self._future = event, future

    def get_event(self) -> Any:
        return self._event

    def cancel(self, **options: Any) -> None:
        if self._future:
            self._future.cancel(**options)


class _Watcher(JobWatcher):
    """Keeps a warned run's end from Flux's watcher until it is known to be the job's end."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sequels = Sequels(self.flux_handle, self._tell)
        self._timer: Any = None
        self._marks: Dict[JobID, List[Any]] = {}
        self._kept: Dict[JobID, List[Any]] = {}
        self._waiting: Dict[JobID, Any] = {}
        self._firsts: Dict[JobID, JobID] = {}

    def _event_watch_cb(self, future: Any, job: Any) -> None:
        try:
            event = future.get_event()
        except FileNotFoundError:
            if job.id not in self._firsts:
                raise
            # Flux has purged a later run already. The plugin still knows what came of it.
            self._kept[job.id] = [None]
            return self._await_sequel(job)
        if event and event.name == "killbot":
            self._marks.setdefault(job.id, []).append(event)
        if event and is_end(event) and job.id in self._marks:
            self._kept.setdefault(job.id, [])
        if job.id not in self._kept:
            super()._event_watch_cb(_Delivered(event, future), job)
            return None
        self._kept[job.id].append(event)
        if event is None and may_come_back(self._marks.pop(job.id) + self._kept[job.id][:-1]):
            self._await_sequel(job)
        elif event is None:
            self._pass_on(job)
        return None

    def _pass_on(self, job: Any) -> None:
        for event in self._kept.pop(job.id):
            super()._event_watch_cb(_Delivered(event), job)

    def _await_sequel(self, job: Any) -> None:
        self._waiting[job.id] = job
        first = self._firsts.pop(job.id, job.id)
        self._sequels.add(job.id, first, lambda sequel: self._go_on(job, first, sequel))
        if self._timer is None:
            self._poll_after(pauses())

    def _poll_after(self, rests: Iterator[float]) -> None:
        def poll(*_: Any) -> None:
            self._sequels.poll()
            self._timer = None
            if self._sequels:
                self._poll_after(rests)

        self._timer = self.flux_handle.timer_watcher_create(next(rests), poll).start()

    def _go_on(self, job: Any, first: JobID, sequel: Sequel) -> None:
        del self._waiting[job.id]
        if sequel.next is None:
            self._pass_on(job)
            self.exitcode: int = max(self.exitcode, sequel.exit_code)
            return
        del self._kept[job.id]
        # The next run takes this one's place in the progress bar.
        status = self.progress.jobs[job.id].status
        setattr(self.progress, status, getattr(self.progress, status) - 1)
        self.progress.total -= 1
        self._firsts[sequel.next] = first
        self.add_jobid(sequel.next, job.stdout, job.stderr, job.wait)

    def _tell(self, job: JobID, news: str) -> None:
        print(f"flux-killbot: {job} {news}", file=self._waiting[job].stderr, flush=True)
