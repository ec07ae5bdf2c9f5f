"""Adds --preemptible, --requeue and --min-time to flux submit, run, batch, alloc and bulksubmit."""

# Flux may run this on Python 3.6, which has no dict[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import argparse
import importlib
import math
import os
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

from flux.cli.plugin import CLIPlugin
from flux.conf_builtin import conf_builtin_get
from flux.util import parse_fsd

# The plugin takes this many seconds, or more, for infinity.
NEVER = 1e300
USUAL_REQUEUES = 100
MOST_REQUEUES = 10000
RELAY = "rc1.d/start_killbot_relay.py"
# Flux ends a job this many seconds after its first task has exited.
USUAL_EXIT_TIMEOUT = 30
# Tells the jobs within a batch job of its grace, in seconds.
GRACE_VARIABLE = "FLUX_KILLBOT_GRACE"
# With --cc and bulksubmit Flux loads this file anew for each job, so sys keeps what must last.
MEMORY: Dict[str, Any] = vars(sys).setdefault("_killbot", {"warned": set()})


def _module(name: str) -> Any:
    """A module of flux_killbot, which is beside this file, under its prefix, or beside Flux's."""
    if "flux_killbot" not in sys.modules:
        here, usual = Path(__file__).resolve().parent, sys.path[:]
        sys.path[:0] = [str(here), os.path.normpath(here / "../../../../lib/flux/python")]
        try:
            importlib.import_module("flux_killbot")
        finally:
            sys.path[:] = usual
    return importlib.import_module(f"flux_killbot.{name}")


class _BareOption(str):
    """An option given with no value, which argparse looks up as its alias.

    argparse gives an option with an optional value the next word, which here is the
    command. The alias is an option of its own that takes none. The word's text stays as
    it was, because it may turn out to be an argument of the command.
    """

    alias = ""

    def __hash__(self) -> int:
        return hash(self.alias)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.alias)


class _Alias(argparse.Action):
    """The option --NAME=VALUE, for which a bare --NAME stands."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(nargs=0, **kwargs)
        name, self.value = self.option_strings[0].split("=")
        self.name = name.lstrip("-")
        bare = _BareOption(name)
        bare.alias = self.option_strings[0]
        # The parser is being built, and has yet to read the command line.
        sys.argv[:] = [bare if word == name else word for word in sys.argv]

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: Any = None
    ) -> None:
        setattr(namespace, self.name, self.value)


def _attribute(jobspec: Any, path: str) -> Any:
    """A dotted key of attributes.system, or None."""
    value = jobspec.attributes.get("system")
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


class PreemptiblePlugin(CLIPlugin):
    """--preemptible[=DURATION] lets the job be ended to make room for another,
    once it has run for DURATION: seconds, or a number with s, m, h or d.

    The default is 0, which makes a standby job. A waiting job displaces only
    jobs whose DURATION is less than its own, and without this option that is
    infinite unless the queue sets one. A DURATION of inf declines the queue's.

    See flux-killbot(1).
    """

    def __init__(self, prog: str) -> None:
        super().__init__(prog, prefix=None)
        self.add_option(
            "--preemptible",
            nargs="?",
            const="0",
            metavar="DURATION",
            help="Let the job be preempted once it has run for DURATION (default 0)",
        )
        self.add_option(
            "--preemptible=0",
            action=_Alias,
            dest="preemptible_at_once",
            help="Make it a standby job, which may be preempted at any time",
        )

    def preinit(self, args: Any) -> None:
        # With --cc and bulksubmit, args only forwards to the parsed options, and Flux
        # passes on to modify_jobspec just the attributes that args itself holds.
        args.preemptible = getattr(args, "preemptible", None)

    def modify_jobspec(self, args: Any, jobspec: Any) -> None:
        text = getattr(args, "preemptible", None)
        if text is None:
            return
        try:
            seconds = parse_fsd(str(text))
        except (ValueError, OverflowError):
            message = f"--preemptible: {text!r} is not a duration such as 0, 90 or 10m"
            raise ValueError(message) from None
        if seconds < NEVER:
            jobspec.setattr("system.preemptible-after", seconds)
        else:
            # RFC 14 says so with no preemptible-after, and then a queue's default would apply.
            jobspec.setattr("system.killbot.preemptible", False)
            jobspec.attributes["system"].pop("preemptible-after", None)


class RequeuePlugin(CLIPlugin):
    """--requeue[=N] has a preempted job submitted again, up to N times (default 100).

    flux run, --wait, --watch and the jobs that depend on it follow it, and its
    output is appended to its file. It is refused where nothing could follow.
    --requeue=0 declines a queue's default.

    --min-time=DURATION lets the time limit of such a job, if it is standby, be cut
    to as little as DURATION to fit a gap. It is warned before that limit.

    See flux-killbot(1).
    """

    def __init__(self, prog: str) -> None:
        super().__init__(prog, prefix=None)
        self.add_option(
            "--requeue",
            nargs="?",
            const=str(USUAL_REQUEUES),
            metavar="N",
            help="If the job is preempted, submit it again up to N times",
        )
        self.add_option(
            f"--requeue={USUAL_REQUEUES}",
            action=_Alias,
            dest="requeue_as_usual",
            help="The same as a bare --requeue",
        )
        self.add_option(
            "--min-time",
            metavar="DURATION",
            help="Let a standby job that is requeued start with a time limit as short as this",
        )
        self.command = prog.split()[-1]
        # A Python program can have these plugins applied too, and then waits in its own way.
        self.is_command = Path(sys.argv[0]).stem == f"flux-{self.command}"
        try:
            self.submission, self.commands = _module("_submission"), _module("_commands")
        except ImportError:
            self.submission = self.commands = None
        if self.is_command and self.commands:
            # Flux makes its watcher before it makes the first jobspec.
            self.commands.follow_in_watcher()

    def preinit(self, args: Any) -> None:
        args.requeue = getattr(args, "requeue", None)
        args.min_time = getattr(args, "min_time", None)
        # As for --preemptible, only what args itself holds is passed on.
        for name in ("flags", "input", "wait", "watch", "debug_emulate"):
            if hasattr(args, name):
                setattr(args, name, getattr(args, name))

    def modify_jobspec(self, args: Any, jobspec: Any) -> None:
        text = getattr(args, "requeue", None)
        if text is not None:
            _set_requeue(jobspec, str(text))
        if getattr(args, "min_time", None) is not None:
            _set_min_time(jobspec, str(args.min_time))
        if not self.commands:
            if _attribute(jobspec, "killbot.requeue"):
                raise ValueError("--requeue: the Python module flux_killbot cannot be imported")
            return
        if "site" not in MEMORY:
            MEMORY["site"] = self.submission.Site()
        system = jobspec.attributes.setdefault("system", {})
        obstacle = self.commands.why_nothing_follows(self.command, args, system)
        site = MEMORY["site"] if self.is_command else None
        if self.submission.prepare(system, site, obstacle) and self.is_command:
            self.commands.follow_in_run()
        _signal_resumable(jobspec)
        _leave_time_to_save(jobspec)
        if getattr(args, "min_time", None) is not None and not _attribute(
            jobspec, "killbot.requeue"
        ):
            raise ValueError("--min-time is for a job that comes back: add --requeue")
        for warning in self._warnings(jobspec):
            if warning not in MEMORY["warned"]:
                MEMORY["warned"].add(warning)
                print(f"flux-{self.command}: warning: {warning}", file=sys.stderr)

    def _warnings(self, jobspec: Any) -> Iterator[str]:
        """What cannot work."""
        file = _truncated_file(jobspec)
        times = _attribute(jobspec, "killbot.requeue")
        if times and file:
            yield f"a requeue will truncate {file!r}; leave out -o output.mode"
        if times and not MEMORY["site"].may_requeue():
            yield (
                "this site does not requeue guests' jobs; ask it to set requeue-guests, "
                "or submit the job again yourself"
            )
        queue = _queue_if_preemptible(jobspec)
        if _attribute(jobspec, "killbot.min-time") is not None and not (
            queue is not None and _signal(jobspec, queue)
        ):
            yield "--min-time is for a job that is preemptible, and saves on -S killbot.signal=NAME"
        if queue is None or str(_signal(jobspec, queue) or "none").lower() == "none":
            return
        if queue.get("grace", MEMORY["site"].signal_grace()) == 0:
            yield "this site gives no grace, so a preemption will come with no warning or signal"
        elif self.command in ("batch", "alloc") and not _has_relay():
            yield (
                "killbot's relay is not installed here; unless the compute nodes have it, "
                "a preemption's signal will not be sent to this job"
            )


def _queue_if_preemptible(jobspec: Any) -> Optional[Dict[str, Any]]:
    """The plugin's settings for the job's queue."""
    queue: Dict[str, Any] = MEMORY["site"].queue(_attribute(jobspec, "queue"))
    promises = ("preemptible-after", "max-preemptible-after")
    takes_default = _attribute(jobspec, "killbot.preemptible") is not False
    has_default = takes_default and any(key in queue for key in promises)
    return queue if has_default or _attribute(jobspec, promises[0]) is not None else None


def _signal(jobspec: Any, queue: Dict[str, Any]) -> Any:
    own = _attribute(jobspec, "killbot.signal") or _attribute(jobspec, "shell.options.signal")
    return own or queue.get("signal")


def _signal_resumable(jobspec: Any) -> None:
    """`flux killbot resumable` saves only on a signal, so a job that runs it is given one."""
    text = " ".join([*jobspec.tasks[0]["command"], str(_attribute(jobspec, "files.script.data"))])
    queue = _queue_if_preemptible(jobspec) if "killbot resumable" in text else None
    if queue is not None and not _signal(jobspec, queue):
        jobspec.setattr("system.killbot.signal", "USR1")


def _leave_time_to_save(jobspec: Any) -> None:
    """The first task to save and exit must not have Flux end the others within their grace."""
    queue = _queue_if_preemptible(jobspec)
    if queue is not None and str(_signal(jobspec, queue) or "none").lower() != "none":
        grace = queue.get("grace", MEMORY["site"].signal_grace()) or 0
    else:
        inherited = os.getenv(GRACE_VARIABLE, "")
        grace = int(inherited) if inherited.isdecimal() else 0
    if grace <= USUAL_EXIT_TIMEOUT:
        return
    if _attribute(jobspec, "shell.options.exit-timeout") is None:
        jobspec.setattr_shell_option("exit-timeout", grace)
    if _attribute(jobspec, "batch") is not None or jobspec.tasks[0]["command"][1:2] == ["broker"]:
        environment = jobspec.attributes["system"].setdefault("environment", {})
        environment[GRACE_VARIABLE] = str(math.ceil(grace))


def _set_requeue(jobspec: Any, text: str) -> None:
    """What the user has set in so many words stays."""
    if not text.isdecimal() or int(text) > MOST_REQUEUES:
        raise ValueError(f"--requeue: {text!r} is not a count from 0 to {MOST_REQUEUES}")
    jobspec.setattr("system.killbot.requeue", int(text))
    if int(text) > 0 and _attribute(jobspec, "killbot.dependents") is None:
        jobspec.setattr("system.killbot.dependents", "follow")


def _set_min_time(jobspec: Any, text: str) -> None:
    """As for --time-limit, a bare number is minutes."""
    try:
        seconds = parse_fsd(text + "m" if text[-1:].isdigit() else text)
    except (ValueError, OverflowError):
        raise ValueError(f"--min-time: {text!r} is not a duration such as 30m or 2h") from None
    if seconds > (_attribute(jobspec, "duration") or NEVER):
        raise ValueError(f"--min-time: {text} is more than the time limit")
    jobspec.setattr("system.killbot.min-time", seconds)


def _truncated_file(jobspec: Any) -> Optional[str]:
    """An output file that each run would begin anew."""
    if _attribute(jobspec, "shell.options.output.mode") == "append":
        return None
    for stream in ("stdout", "stderr"):
        path = str(_attribute(jobspec, f"shell.options.output.{stream}.path") or "/dev/null")
        if not path.startswith("/dev/") and "{{id" not in path and "{{jobid" not in path:
            return path
    return None


def _has_relay() -> bool:
    """Whether an instance that is started here would find it."""
    usual = ":".join(f"{conf_builtin_get(name)}/modprobe" for name in ("libexecdir", "confdir"))
    paths = [os.getenv("FLUX_MODPROBE_PATH", usual), os.getenv("FLUX_MODPROBE_PATH_APPEND", "")]
    return any(os.path.exists(f"{path}/{RELAY}") for path in ":".join(paths).split(":"))
