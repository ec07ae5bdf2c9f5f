# SPDX-License-Identifier: LGPL-3.0-only
"""What stands for a job now, as the plugin's service `latest` says."""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import errno
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence

import flux.job
from flux.job import JobID

MOST_IDS = 128
# Seconds between requests while a requeue is owed. No event tells of one: the eventlog is closed.
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
# The plugin is not loaded, is being removed, is loading or busy, or has stopped.
ABSENT = (errno.ENOSYS, errno.ECANCELED, errno.EAGAIN, errno.EIO)
UNKNOWN = "has been purged by Flux, so how it ended is unknown"


class Latest(NamedTuple):
    """A job's latest run.

    `state` is "active", "owed" or "ended". An owed requeue may have an `obstacle`. An ended job
    has an `exit_code`, as a shell's, and a `no_requeue` if it was preempted and did not come back.
    `next` is the run after the one that was asked about.
    """

    id: JobID
    first: JobID
    next: Optional[JobID]
    restarts: int
    state: str
    obstacle: Optional[str]
    exit_code: Optional[int]
    no_requeue: Optional[str]


def _parse(answer: Dict[str, Any]) -> Latest:
    return Latest(
        JobID(answer["job"]),
        JobID(answer["first"]),
        answer["next"] and JobID(answer["next"]),
        answer["restarts"],
        answer["state"],
        answer.get("obstacle"),
        answer.get("exit-code"),
        answer.get("no-requeue"),
    )


def ask(handle: Any, ids: Sequence[int]) -> List[Optional[Latest]]:
    """None for a job that is unknown. Raises OSError, with one of ABSENT if it is worth a retry."""
    answers = []
    for start in range(0, len(ids), MOST_IDS):
        request = {"ids": [int(job) for job in ids[start : start + MOST_IDS]]}
        answers += handle.rpc("job-manager.killbot.latest", request).get()["jobs"]
    return [answer and _parse(answer) for answer in answers]


def pauses() -> Iterator[float]:
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(2 * pause, LONGEST_PAUSE)


def latest(handle: Any, jobid: Any) -> Latest:
    """The run that stands for a job now, by any id that it has had.

    Raises FileNotFoundError if you have no such job, and OSError if the plugin is not loaded.
    """
    found = _patiently(lambda: ask(handle, [JobID(jobid)])[0], [errno.EAGAIN], None)
    if found is None:
        raise FileNotFoundError(errno.ENOENT, f"you have no job {JobID(jobid)}")
    assert isinstance(found, Latest)
    return found


def wait(handle: Any, jobid: Any, timeout: Optional[float] = None) -> Latest:
    """Waits for a job's last run to end, also through a reload of the plugin, and returns that run.

    Raises TimeoutError after `timeout` seconds.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    ids, rests = [JobID(jobid)], pauses()
    while True:
        known = [it for it in _patiently(lambda: ask(handle, ids), ABSENT, deadline) if it]
        if not known:
            raise FileNotFoundError(errno.ENOENT, f"you have no job {JobID(jobid)}")
        found: Latest = known[0]
        if found.state == "ended":
            return found
        ids[:] = {found.id, found.first}
        if found.state == "active":
            _await_end(handle, found.id, deadline)
            rests = pauses()
        else:
            _rest(next(rests), deadline)


def cancel(handle: Any, jobid: Any, reason: Optional[str] = None) -> bool:
    """Cancels a job's latest run, or gives up its requeue. Returns False if it had ended."""
    was_owed = False
    while True:
        found = latest(handle, jobid)
        if found.state == "ended":
            return was_owed
        if found.state == "owed":
            was_owed, request = True, {"id": int(found.id)}
            withdraw = handle.rpc("job-manager.killbot.withdraw", request)
            try:
                withdraw.get()
            except BlockingIOError:
                time.sleep(FIRST_PAUSE)
            continue
        try:
            flux.job.cancel(handle, found.id, reason)
            return True
        except OSError as error:
            # It has just become inactive.
            if error.errno not in (errno.EINVAL, errno.ENOENT):
                raise


def _patiently(request: Any, errnos: Sequence[int], deadline: Optional[float]) -> Any:
    for pause in pauses():
        try:
            return request()
        except OSError as error:
            if error.errno not in errnos:
                raise
        _rest(pause, deadline)


def _left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError(errno.ETIMEDOUT, "the job has not ended")
    return left


def _rest(pause: float, deadline: Optional[float]) -> None:
    time.sleep(pause if deadline is None else min(pause, _left(deadline)))


def _await_end(handle: Any, job: JobID, deadline: Optional[float]) -> None:
    watch = flux.job.event_watch_async(handle, job)
    try:
        while watch.wait_for(-1.0 if deadline is None else _left(deadline)).get_event():
            pass
    except FileNotFoundError:
        pass
    except TimeoutError:
        watch.cancel()
        raise
