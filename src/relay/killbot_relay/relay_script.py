# SPDX-License-Identifier: LGPL-3.0-only
"""The batch script and the processes that it runs directly, as /proc shows them."""

# ruff: noqa: UP006, UP035, UP045

import os
import re
import signal
from pathlib import Path
from typing import Dict, List, Optional, Set, Tuple

SHELLS = {"sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh"}
# The commands of Flux that do nothing but wait for jobs.
WAITS = re.compile(
    r"(run|alloc|submit|bulksubmit|watch|job (attach|wait|wait-event|status)"
    r"|queue (drain|idle)|killbot wait)( |$)"
)
# Those that run a user's program, and act on a warning for it.
WRAPS = re.compile(r"killbot (resumable|once)( |$)")

# A pid, and when its process started.
Identity = Tuple[int, str]


class Process:
    def __init__(self, pid: int) -> None:
        self._directory = Path(f"/proc/{pid}")
        # The name, in brackets, may hold anything.
        fields = (self._directory / "stat").read_bytes().rpartition(b")")[2].decode().split()
        self.pid, self.identity = pid, (pid, fields[19])
        self.state, self.parent, self.group = fields[0], int(fields[1]), int(fields[2])

    def is_shell(self) -> bool:
        return self._program() in SHELLS

    def flux_command(self) -> Optional[str]:
        """What follows `flux` on its command line, if it is a part of Flux."""
        words = self._read("cmdline").split("\0")
        if self._program().startswith(("python", "platform-python")):
            # Flux's Python commands are scripts, run by a script of its own.
            scripts = (i for i, it in enumerate(words[:4]) if re.search(r"/cmd/flux-.*\.py$", it))
            words = words[next(scripts, 0) :]
            name = Path(words[0]).stem
        else:
            name = self._program()
        if name != "flux" and not name.startswith("flux-"):
            return None
        return " ".join([name[len("flux-") :], *words[1:]]).strip()

    def handles(self, number: int) -> bool:
        command = self.flux_command()
        if command is not None:
            # A wrapper waits for its signals, and has no handlers.
            return bool(WRAPS.match(command))
        caught = re.search(r"^SigCgt:\s*(\w+)", self._read("status"), re.MULTILINE)
        mask = int(caught.group(1), 16) if caught else 0
        if not mask >> (number - 1) & 1:
            return False
        # A shell catches SIGINT unasked, and every deadly signal if it has an EXIT trap. It then
        # dies of it all the same, so only its text can tell.
        is_unasked = number == signal.SIGINT or mask >> (signal.SIGSYS - 1) & 1
        return self._names_a_trap(number) if is_unasked and self.is_shell() else True

    def _names_a_trap(self, number: int) -> bool:
        names = [str(number)] + [it.name[3:] for it in signal.Signals if it == number]
        action = r"""('[^']*'|"(\\.|[^"\\])*"|[^\s'"-]\S*)"""
        trap = rf"^[^#\n]*\btrap\s+(--\s+)?{action}([ \t]+\w+)*?[ \t]+(SIG)?({'|'.join(names)})\b"
        # bash keeps its script open as 255, and dash as 10.
        files = [f"fd/{it}" for it in (255, 10) if (self._directory / f"fd/{it}").is_file()]
        text = "\n".join(map(self._read, ["cmdline", *files])).replace("\0", "\n")
        return bool(re.search(trap, text, re.MULTILINE | re.IGNORECASE))

    def _program(self) -> str:
        try:
            return os.path.basename(os.readlink(self._directory / "exe"))
        except OSError:
            return ""

    def _read(self, name: str) -> str:
        """Empty if the process has gone."""
        try:
            with open(self._directory / name, errors="replace") as file:
                return file.read(1 << 20)
        except OSError:
            return ""


def _living() -> Dict[int, Process]:
    found = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            found[int(name)] = Process(int(name))
        except (OSError, IndexError):
            continue
    return {pid: process for pid, process in found.items() if process.state != "Z"}


class Script:
    def __init__(self, pid: int, broker: int) -> None:
        self._pid, self._broker = pid, broker
        self._group: Optional[int] = None
        self._family: List[Process] = []
        self._alive: Set[Identity] = set()
        self._signalled: Set[Identity] = set()
        self.look()

    @classmethod
    def find(cls, broker: int, labelled: List[int]) -> Optional["Script"]:
        """Before flux-core 0.88 it has no label. No other child shares the broker's group."""
        children = [it.pid for it in _living().values() if it.parent == it.group == broker]
        return next((cls(pid, broker) for pid in labelled + children), None)

    def look(self) -> None:
        living = _living()
        if self._pid in living:
            self._group = living[self._pid].group
        # An orphan is known by its group, which the broker may share.
        family = [it for it in living.values() if it.group == self._group]
        family = [it for it in family if it.pid != self._broker]
        for member in family:
            children = (it for it in living.values() if it.parent == member.pid)
            family.extend(it for it in children if it.group != self._group)
        self._family, self._alive = family, {it.identity for it in living.values()}

    def warn(self, number: int) -> None:
        for process in [it for it in self._family if it.handles(number)]:
            try:
                os.kill(process.pid, number)
                self._signalled.add(process.identity)
            except (ProcessLookupError, PermissionError):
                continue

    def was_signalled(self) -> bool:
        return bool(self._signalled)

    def is_saving(self) -> bool:
        return bool(self._signalled & self._alive)

    def has_ended(self) -> bool:
        return all(it.pid != self._pid for it in self._family)

    def has_lost_a_process(self) -> bool:
        return self.has_ended() or bool(self._signalled - self._alive)

    def waiters(self) -> Set[Identity]:
        """Its processes, if each only waits for a job or a child. Whatever else may be saving."""
        parents = {it.parent for it in self._family}
        for it in self._family:
            waits = it.pid in parents if it.is_shell() else WAITS.match(it.flux_command() or "")
            if not waits or it.state != "S":
                return set()
        return {it.identity for it in self._family}
