# SPDX-License-Identifier: LGPL-3.0-only
"""Makes a job's request ready for a requeue. The job shell reads only that, and no later update."""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

from typing import Any, Callable, Dict, Optional

import flux

Table = Dict[str, Any]


class Site:
    """The queues' defaults. The plugin is asked once, when they are first needed."""

    def __init__(self, connect: Callable[[], Any] = flux.Flux) -> None:
        self._connect = connect
        self._answer: Optional[Table] = None

    def queue(self, name: Optional[str]) -> Table:
        answer = self._ask()
        return dict(answer.get("queues", {}).get(name or answer.get("default-queue"), {}))

    def signal_grace(self) -> Optional[float]:
        return self._ask().get("signal-grace")

    def may_requeue(self) -> bool:
        return bool(self._ask().get("may-requeue", True))

    def _ask(self) -> Table:
        if self._answer is None:
            try:
                self._answer = dict(self._connect().rpc("job-manager.killbot.defaults").get())
            except OSError:
                # There is no instance, or it has no plugin.
                self._answer = {}
        return self._answer


def why_nothing_follows(system: Table, is_waitable: bool) -> Optional[str]:
    """What rules a requeue out, however the job is submitted."""
    if is_waitable:
        return "flux job wait cannot follow a waitable job; use flux killbot wait"
    if system.get("shell", {}).get("options", {}).get("pty"):
        return "a pty cannot follow a job to its next run"
    return None


def prepare(system: Table, site: Optional[Site], obstacle: Optional[str]) -> bool:
    """Amends `attributes.system`, and returns whether the job is to be requeued.

    With no `site`, no default is applied. Raises ValueError if the job asks for a requeue that
    nothing could follow, for the reason in `obstacle`.
    """
    own = system.get("killbot", {})
    if not isinstance(own, dict):
        # The plugin refuses it, and says why.
        return False
    times = own.get("requeue")
    if times and obstacle:
        raise ValueError(f"--requeue is refused: {obstacle}")
    if times is None and site and not obstacle and site.may_requeue():
        times = site.queue(system.get("queue")).get("requeue")
    if not times:
        return False
    system["killbot"] = dict(own, requeue=times)
    output = system.setdefault("shell", {}).setdefault("options", {}).setdefault("output", {})
    if isinstance(output, dict):
        output.setdefault("mode", "append")
    return True
