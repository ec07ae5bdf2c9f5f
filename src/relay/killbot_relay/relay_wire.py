# SPDX-License-Identifier: LGPL-3.0-only
"""What a relay says to the plugin, and to the relays outside and within it."""

# ruff: noqa: UP006, UP035, UP045

import errno
import json
from typing import Any, Dict, List, Optional

VERSION = 1
# The keys of two memos: a relay's on its own job, and the outer relay's on that job.
# `flux jobs` fails on a key that is not an identifier.
REPORT = "killbot_relay"
ORDER = "killbot_warning"

Event = Dict[str, Any]


class Job:
    """A job, in the instance that runs it."""

    def __init__(self, instance: Any, jobid: int) -> None:
        self.instance, self.id = instance, jobid

    def report(self, exited: bool, saved: bool) -> None:
        """For the plugin to know that there is a relay, and for the outer relay."""
        self._memo(REPORT, exited=exited, saved=saved)

    def tell_plugin(self, saved: bool) -> bool:
        """That a task has exited. Returns False if the plugin is busy, or may be being reloaded."""
        return self._call("killbot.stopping", saved=saved) not in (errno.EAGAIN, errno.ENOSYS)

    def order(self, signal: Optional[int]) -> None:
        """Has the job's own relay pass a signal on or, with none, let its instance go on."""
        self._memo(ORDER, signal=signal)

    def signal(self, signal: int) -> None:
        self._call("kill", signum=signal)

    def end(self, note: str) -> None:
        self._call("raise", type="preempt", severity=0, note=note)

    def look_up(self, key: str) -> Any:
        """Sends the request at once, so that many can be under way."""
        return self.instance.rpc("job-info.lookup", {"id": self.id, "keys": [key], "flags": 0})

    def _memo(self, key: str, **values: Any) -> None:
        self._call("memo", memo={key: dict(values, version=VERSION)})

    def _call(self, service: str, **request: Any) -> int:
        """Returns the errno if the job has just ended, or the plugin is absent or busy."""
        try:
            self.instance.rpc(f"job-manager.{service}", dict(request, id=self.id)).get()
        except OSError as error:
            usual = (errno.EINVAL, errno.ENOENT, errno.ENOSYS, errno.EAGAIN, errno.EPERM)
            if error.errno not in usual:
                raise
            return error.errno
        return 0


def parsed(lookup: Any, key: str) -> List[Event]:
    """The lines of JSON that Job.look_up found. There are none if the key has yet to be written."""
    try:
        return [json.loads(line) for line in lookup.get()[key].split("\n") if line]
    except FileNotFoundError:
        return []


def last_memo(eventlog: List[Event], key: str) -> Any:
    memos = (event["context"] for event in reversed(eventlog) if event["name"] == "memo")
    return next((memo[key] for memo in memos if key in memo), None)
