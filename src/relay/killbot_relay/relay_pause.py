# SPDX-License-Identifier: LGPL-3.0-only
"""An instance from its warning on: it starts no job, and does not shut down during a save."""

# ruff: noqa: UP006, UP035, UP045

import fcntl
import math
import shlex
import time
from typing import Any, List, Optional, Set

from relay_jobs import Jobs
from relay_script import Identity, Script
from relay_wire import Job

# Seconds for which a script must be seen to wait. A job's last output is shown meanwhile.
STALLED_AFTER = 1.0


class Pause:
    def __init__(self, instance: Any, job: Job, is_by_plugin: bool) -> None:
        self._instance, self._job = instance, job
        self._jobs = Jobs(instance)
        self._script: Optional[Script] = None
        self._unsent: Optional[int] = None
        self._reported = (False, False)
        self._is_by_plugin, self._owes_plugin = is_by_plugin, False
        self._waiters: Set[Identity] = set()
        self._waits_since = math.inf
        self._queues = self._started_queues()
        self._set_queues(start=False)
        # When its script exits, an instance cancels its jobs. First it now waits for this lock.
        self._lock = open(f"{instance.attr_get('rundir')}/killbot-relay.lock", "w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        wait = f"flock {shlex.quote(self._lock.name)} true"
        try:
            instance.rpc("runat.push", {"name": "cleanup", "commands": [wait]}).get()
        except OSError:
            # It is shutting down already.
            pass

    def warn(self, signal: int) -> None:
        self._jobs.warn(signal)
        self._unsent = signal
        self.look()

    def look(self) -> None:
        script = self._script = self._script or self._find_script()
        if script:
            script.look()
            # Before the jobs, so that a trap has run when the script hears of their end.
            if self._unsent:
                script.warn(self._unsent)
                self._unsent = None
        self._jobs.look()
        is_idle = script and not self._jobs.running and self._jobs.has_pending()
        waiters = script.waiters() if script and is_idle else set()
        if waiters != self._waiters:
            self._waiters, self._waits_since = waiters, time.monotonic() if waiters else math.inf
        self._report()

    def is_stalled(self) -> bool:
        """Its tasks have exited, and its script only waits for a job that will not start."""
        return time.monotonic() - self._waits_since >= STALLED_AFTER

    def has_lost_a_task(self) -> bool:
        return self._reported[0]

    def lift(self) -> None:
        self._jobs.lift()
        self._set_queues(start=True)
        self._lock.close()

    def _report(self) -> None:
        jobs, script = self._jobs, self._script
        exited = self._reported[0] or bool(script and script.has_lost_a_process())
        exited = exited or jobs.has_lost_a_task()
        is_saving = bool(script and script.is_saving()) and not self.is_stalled()
        is_saving = is_saving or jobs.are_saving()
        has_heard = bool(jobs.outcomes) or bool(script and script.was_signalled())
        saved = exited and has_heard and not is_saving and all(jobs.outcomes.values())
        if (exited, saved) != self._reported:
            self._reported = (exited, saved)
            self._job.report(exited, saved)
            self._owes_plugin = self._is_by_plugin
        if self._owes_plugin:
            self._owes_plugin = not self._job.tell_plugin(saved)
        has_script_ended = not script or script.has_ended()
        if has_script_ended and not is_saving and not self._owes_plugin:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _find_script(self) -> Optional[Script]:
        """An instance may have yet to start it, or have none."""
        processes = self._instance.rpc("rexec.list", {}).get()["procs"]
        labelled = [it["pid"] for it in processes if it.get("label") == "rc2"]
        return Script.find(int(self._instance.attr_get("broker.pid")), labelled)

    def _started_queues(self) -> List[Any]:
        """Each as the part of a request that names it."""
        names = self._instance.rpc("job-manager.queue-list").get()["queues"]
        queues = [{"name": name} for name in names] or [{}]
        status = "job-manager.queue-status"
        return [it for it in queues if self._instance.rpc(status, it).get()["start"]]

    def _set_queues(self, start: bool) -> None:
        for queue in self._queues:
            request = dict(queue, start=start, all=False, nocheckpoint=True)
            if not start:
                request["reason"] = "this instance is being preempted"
            self._instance.rpc("job-manager.queue-start", request).get()
