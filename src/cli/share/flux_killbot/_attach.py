# SPDX-License-Identifier: LGPL-3.0-only
"""Runs flux job attach on each run of a job in turn, and stands in for it between two."""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import ctypes
import os
import signal
import stat
import subprocess
import sys
import time
from typing import Any, List, Optional

import flux
from flux.job import JobID

from ._latest import ABSENT, cancel, pauses
from ._sequels import Sequel, Sequels, run_may_come_back

# As flux job attach has it: seconds within which a second Ctrl-C cancels, or Ctrl-Z detaches.
CONFIRM_WITHIN = 2.0
# flux job attach sends these on to a job, which most would end.
ENDING = {signal.SIGTERM, signal.SIGHUP}
PASSED_ON = {signal.SIGINT, signal.SIGTSTP, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, *ENDING}
AWAITED = {signal.SIGCHLD, *PASSED_ON}
PR_SET_PDEATHSIG = 1


def attach_to_each_run(command: List[str], first: JobID) -> int:
    """Returns the exit code of the last."""
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    attacher, job = _Attacher(first, usual_mask), first
    start = _position_of_input()
    while True:
        code = attacher.attach([*command, job.f58plain])
        sequel = attacher.await_sequel(job)
        if sequel is None:
            return code
        if sequel.next is None:
            return sequel.exit_code
        job = sequel.next
        if start is not None:
            os.lseek(0, start, os.SEEK_SET)


def _position_of_input() -> Optional[int]:
    """Each run reads a file on standard input from here."""
    try:
        return os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
    except OSError:
        return None


def _say(text: str) -> None:
    print(f"flux-run: {text}", file=sys.stderr, flush=True)


class _Attacher:
    def __init__(self, first: JobID, usual_mask: Any) -> None:
        self._first, self._usual_mask = first, usual_mask
        self._handle = flux.Flux()
        self._interrupted_at = -CONFIRM_WITHIN
        self._is_cancelled = self._is_detached = False

    def attach(self, command: List[str]) -> int:
        libc = ctypes.CDLL(None)

        def prepare() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._usual_mask)
            libc.prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))

        child = subprocess.Popen(command, preexec_fn=prepare, close_fds=False)
        while True:
            sent = signal.sigwaitinfo(AWAITED)
            if sent.si_signo != signal.SIGCHLD:
                self._note(sent.si_signo)
                # The terminal's signals have no sender, and reach the child too.
                if sent.si_pid:
                    child.send_signal(sent.si_signo)
            elif os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if child.poll() is not None:
                    return child.returncode if child.returncode >= 0 else 128 - child.returncode
                os.kill(os.getpid(), signal.SIGSTOP)
                child.send_signal(signal.SIGCONT)

    def await_sequel(self, job: JobID) -> Optional[Sequel]:
        """None if there is none to wait for: the run is the last, or the user has detached."""
        if self._is_detached or not run_may_come_back(self._handle, job):
            return None
        known: List[Sequel] = []
        sequels = Sequels(self._handle, lambda job, news: _say(f"{job} {news}"))
        sequels.add(job, self._first, known.append)
        for pause in pauses():
            if self._is_cancelled:
                return self._cancel(job)
            sequels.poll()
            if known:
                break
            sent = signal.sigtimedwait(PASSED_ON, pause)
            if sent:
                self._answer(sent.si_signo)
            if self._is_detached:
                _say("detaching...")
                return Sequel(None)
        return known[0]

    def _note(self, number: int) -> None:
        """What the user means by a signal holds for the job, whichever run it meets."""
        is_confirmed = time.monotonic() - self._interrupted_at < CONFIRM_WITHIN
        if number == signal.SIGINT:
            self._interrupted_at = time.monotonic()
        self._is_cancelled |= number in ENDING or (number == signal.SIGINT and is_confirmed)
        self._is_detached |= number == signal.SIGTSTP and is_confirmed

    def _answer(self, number: int) -> None:
        self._note(number)
        if number == signal.SIGINT and not self._is_cancelled:
            _say("one more ctrl-C within 2s to cancel or ctrl-Z to detach")
        elif number == signal.SIGTSTP and not self._is_detached:
            os.kill(os.getpid(), signal.SIGSTOP)

    def _cancel(self, job: JobID) -> Sequel:
        try:
            cancel(self._handle, job, "interrupted")
            _say(f"{job} was preempted, and its requeue is cancelled")
        except OSError as error:
            cause = "killbot is not loaded" if error.errno in ABSENT else error.strerror
            _say(f"cannot cancel its requeue: {cause}; run flux killbot cancel {self._first}")
        return Sequel(None)
