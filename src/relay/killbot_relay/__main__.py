# SPDX-License-Identifier: LGPL-3.0-only
"""Passes a preemption's warning on to the tasks of the Flux instance in which it runs.

A signal from outside would end the brokers, and only the job's user can reach the jobs within.
So this runs as that user, on rank 0, and follows the job's eventlog in the parent instance. Each
nested instance has a relay of its own. docs/formats.md gives the messages.
"""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import errno
import math
import time
from typing import Any, Optional

import flux
import flux.job
from relay_pause import Pause
from relay_wire import ORDER, Job

# Seconds between looks at the tasks, once they are warned. Until then the relay sleeps.
LOOK_EVERY = 0.2


class Relay:
    def __init__(self, instance: Any, job: Job) -> None:
        self._instance, self._job = instance, job
        self._pause: Optional[Pause] = None
        self._deadline = math.inf
        self._is_reprieved = False

    def run(self) -> None:
        """Returns when the job is ending."""
        events = flux.job.event_watch_async(self._job.instance, self._job.id)
        self._job.report(exited=False, saved=False)
        while True:
            try:
                events.wait_for(LOOK_EVERY if self._pause else -1.0)
            except TimeoutError:
                if self._pause and not self._look(self._pause):
                    return
                continue
            event = events.get_event()
            if event is None or (event.name == "exception" and event.context["severity"] == 0):
                return
            if event.name == "killbot":
                self._on_mark(event.context)
            elif event.name == "memo" and ORDER in event.context:
                self._on_order(event.context[ORDER]["signal"])

    def _on_mark(self, mark: Any) -> None:
        if mark["what"] == "warned":
            self._deadline, self._is_reprieved = mark["deadline"], False
        elif mark["what"] == "reprieved":
            self._is_reprieved = True
        elif mark["what"] == "relayed":
            self._on_order(mark["signal"], is_by_plugin=True)

    def _on_order(self, signal: Optional[int], is_by_plugin: bool = False) -> None:
        if signal is not None:
            self._pause = self._pause or Pause(self._instance, self._job, is_by_plugin)
            self._pause.warn(signal)
        elif self._pause:
            self._pause.lift()
            self._pause = None

    def _look(self, pause: Pause) -> bool:
        """Returns whether the job runs on."""
        pause.look()
        if pause.is_stalled() and (pause.has_lost_a_task() or not self._is_reprieved):
            self._job.end("preempted: its tasks have stopped on the warning")
            return False
        if self._is_reprieved and time.time() >= self._deadline:
            if pause.has_lost_a_task():
                self._job.end("preempted: a task had stopped on the warning, despite the reprieve")
                return False
            self._on_order(None)
            self._is_reprieved = False
        return True


def main() -> None:
    instance = flux.Flux()
    parent = flux.Flux(instance.attr_get("parent-uri"))
    try:
        Relay(instance, Job(parent, int(flux.job.JobID(instance.attr_get("jobid"))))).run()
    except OSError as error:
        # An instance that shuts down unloads its services before it ends this process.
        if error.errno != errno.ENOSYS:
            raise


if __name__ == "__main__":
    main()
