# SPDX-License-Identifier: LGPL-3.0-only
"""A FluxExecutor whose futures follow their jobs. It watches each run with Flux's own."""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import concurrent.futures
import functools
import inspect
import json
import queue
import threading
import time
from typing import Any, Callable, List, Optional, Set, Tuple

import flux
import flux.job
from flux.job import JobID
from flux.job.executor import FluxExecutor as StockExecutor

from ._latest import pauses
from ._sequels import Sequel, Sequels, run_may_come_back
from ._submission import Site, prepare, why_nothing_follows

SUBMIT = inspect.signature(flux.job.submit_async)


class FluxExecutorFuture(concurrent.futures.Future):  # type: ignore[type-arg]
    """As Flux's, for all the runs of a job. Its result is that of the last."""

    EVENTS = StockExecutor.EVENTS

    def __init__(self, run: Any) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._runs = [run]
        self._event_callbacks: List[Tuple[str, Callable[[Any, Any], Any]]] = []

    def jobid(self, timeout: Optional[float] = None) -> JobID:
        """The id of the latest run."""
        return self._runs[-1].jobid(timeout)

    def add_jobid_callback(self, callback: Callable[[Any], Any]) -> "FluxExecutorFuture":
        """It is called once, when the job has its first id."""
        self._runs[0].add_jobid_callback(lambda _: callback(self))
        return self

    def add_event_callback(
        self, event: str, callback: Callable[[Any, Any], Any]
    ) -> "FluxExecutorFuture":
        """It is called for the events of every run."""

        def relay(_: Any, entry: Any) -> None:
            callback(self, entry)

        with self._lock:
            runs = self._runs[:]
            self._event_callbacks += [(event, relay)] if event in self.EVENTS else []
        for run in runs:
            run.add_event_callback(event, relay)
        return self

    def running(self) -> bool:
        return not self.done() and (self._runs[0].running() or self._runs[0].done())

    def cancel(self) -> bool:
        """As with Flux's, only a job that is yet to be submitted can be cancelled this way."""
        return bool(self._runs[0].cancel())

    def _add_run(self, run: Any) -> None:
        with self._lock:
            self._runs.append(run)
            callbacks = self._event_callbacks[:]
        for event, relay in callbacks:
            run.add_event_callback(event, relay)

    def _end(self, sequel: Optional[Sequel]) -> None:
        run = self._runs[-1]
        if run.cancelled():
            super().cancel()
            self.set_running_or_notify_cancel()
        elif sequel and isinstance(run.exception(), ValueError):
            # Flux purged the run before it could be watched.
            self.set_result(sequel.exit_code)
        elif run.exception():
            self.set_exception(run.exception())
        else:
            # One that saved and exited 0 has not succeeded if it does not come back.
            self.set_result(run.result() or (sequel.exit_code if sequel else 0))


class FluxExecutor(StockExecutor):
    """A drop-in for flux.job.FluxExecutor that follows jobs through their requeues.

    A job is requeued as often as its `killbot.requeue` says, or else `requeue`, or else its
    queue's default. Its output is then appended to its file.
    """

    def __init__(self, *args: Any, requeue: Optional[int] = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        given = inspect.signature(StockExecutor).bind(*args, **kwargs).arguments
        handle_args, handle_kwargs = given.get("handle_args", ()), given.get("handle_kwargs", {})
        self._connect = functools.partial(flux.Flux, *handle_args, **handle_kwargs)
        self._requeue, self._site = requeue, Site(self._connect)
        self._state = threading.Condition()
        self._unfinished: Set[FluxExecutorFuture] = set()
        self._is_closed = False
        # Those whose runs are over and were warned. The thread lasts while there are any.
        self._warned: "queue.Queue[FluxExecutorFuture]" = queue.Queue()
        self._thread: Optional[threading.Thread] = None
        self._exit_guard: Optional[threading.Thread] = None

    def submit(self, *args: Any, **kwargs: Any) -> FluxExecutorFuture:
        """As Flux's. Raises ValueError if a job asks for a requeue that nothing could follow."""
        given = dict(SUBMIT.bind(None, *args, **kwargs).arguments)
        del given["flux_handle"]
        if not given.get("pre_signed"):
            given["jobspec"] = self._prepared(given["jobspec"], bool(given.get("waitable")))
        return self._follow(lambda: StockExecutor.submit(self, **given))

    def attach(self, jobid: Any) -> FluxExecutorFuture:
        """As Flux's, by any id of the job that Flux has not purged."""
        return self._follow(lambda: StockExecutor.attach(self, jobid))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._state:
            self._is_closed, unfinished = True, list(self._unfinished)
        for future in unfinished if cancel_futures else []:
            future.cancel()
        with self._state:
            self._state.wait_for(lambda: not (wait and self._unfinished))
            is_idle = not self._unfinished
        if is_idle:
            super().shutdown(wait)

    def _prepared(self, jobspec: Any, is_waitable: bool) -> Any:
        try:
            is_text = isinstance(jobspec, (str, bytes))
            request = json.loads(jobspec if is_text else jobspec.dumps())
            system = request["attributes"]["system"]
            own = system.get("killbot", {})
        except (AttributeError, KeyError, TypeError, ValueError):
            # Flux refuses it, in the usual way.
            return jobspec
        if self._requeue is not None and isinstance(own, dict):
            system.setdefault("killbot", {}).setdefault("requeue", self._requeue)
        with self._state:
            prepare(system, self._site, why_nothing_follows(system, is_waitable))
        return json.dumps(request)

    def _follow(self, begin: Callable[[], Any]) -> FluxExecutorFuture:
        with self._state:
            if self._is_closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            run = begin()
            future = FluxExecutorFuture(run)
            self._unfinished.add(future)
            # Flux's executor finishes its jobs as Python exits, but takes no next run by then.
            if self._exit_guard is None:
                self._exit_guard = threading.Thread(target=self._await_idle, daemon=False)
                self._exit_guard.start()
        self._watch(future, run, False)
        return future

    def _await_idle(self) -> None:
        with self._state:
            self._state.wait_for(lambda: not self._unfinished)
            self._exit_guard = None

    def _watch(self, future: FluxExecutorFuture, run: Any, is_later: bool) -> None:
        warnings: List[Any] = []

        def on_done(_: Any) -> None:
            is_purged = is_later and isinstance(run.exception(), ValueError)
            if not (warnings or is_purged):
                return self._end(future, None)
            with self._state:
                self._warned.put(future)
                if self._thread is None:
                    self._thread = threading.Thread(target=self._follow_warned, daemon=True)
                    self._thread.start()

        def on_exception(_: Any, event: Any) -> None:
            if event.context["type"] == "preempt":
                warnings.append(event)

        run.add_event_callback("exception", on_exception)
        run.add_done_callback(on_done)

    def _end(self, future: FluxExecutorFuture, sequel: Optional[Sequel]) -> None:
        if not future.done():
            future._end(sequel)
        with self._state:
            self._unfinished.discard(future)
            self._state.notify_all()
            is_last = self._is_closed and not self._unfinished
        if is_last:
            super().shutdown(wait=False)

    def _follow_warned(self) -> None:
        taken: Set[FluxExecutorFuture] = set()

        def go_on(future: FluxExecutorFuture, sequel: Sequel) -> None:
            if sequel.next is None:
                self._end(future, sequel)
            else:
                run = StockExecutor.attach(self, sequel.next)
                future._add_run(run)
                self._watch(future, run, True)
            taken.discard(future)

        def take(future: FluxExecutorFuture) -> None:
            taken.add(future)
            job, first = JobID(future.jobid()), JobID(future._runs[0].jobid())
            if run_may_come_back(handle, job):
                sequels.add(job, first, lambda sequel: go_on(future, sequel))
            else:
                self._end(future, None)
                taken.discard(future)

        try:
            handle, rests = self._connect(), pauses()
            sequels = Sequels(handle)
            while self._goes_on(bool(taken)):
                while not self._warned.empty():
                    take(self._warned.get())
                    rests = pauses()
                time.sleep(next(rests))
                sequels.poll()
        except Exception as error:
            # The instance has gone. No future may be left waiting.
            while self._goes_on(bool(taken)):
                future = taken.pop() if taken else self._warned.get()
                future.set_exception(error)
                self._end(future, None)

    def _goes_on(self, is_busy: bool) -> bool:
        with self._state:
            if not is_busy and self._warned.empty():
                self._thread = None
            return self._thread is not None


def install(requeue: Optional[int] = None) -> None:
    """Puts the drop-in in the place of flux.job.FluxExecutor, for a tool that makes its own."""

    class Installed(FluxExecutor):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{"requeue": requeue, **kwargs})

    flux.job.FluxExecutor = Installed
