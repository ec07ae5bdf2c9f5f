"""Adds --preemptible[=DURATION] to flux submit, run, batch, alloc and bulksubmit."""

import argparse
import math
import sys
from typing import Any

from flux.cli.plugin import CLIPlugin
from flux.util import parse_fsd

OPTION = "--preemptible"
AT_ONCE = OPTION + "=0"


class _BareOption(str):
    """The word --preemptible, which argparse looks up as AT_ONCE.

    argparse gives an option with an optional value the next word, which here is the
    command. AT_ONCE is an option of its own that takes none. The word's text stays as
    it was, because it may turn out to be an argument of the command.
    """

    def __hash__(self) -> int:
        return hash(AT_ONCE)

    def __eq__(self, other: object) -> bool:
        return other in (OPTION, AT_ONCE)


class _AtOnce(argparse.Action):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(nargs=0, **kwargs)
        # The parser is being built, and has yet to read the command line.
        sys.argv[:] = [_BareOption(w) if w == OPTION else w for w in sys.argv]

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: Any = None
    ) -> None:
        namespace.preemptible = "0"


class PreemptiblePlugin(CLIPlugin):
    """--preemptible[=DURATION] lets the job be ended to make room for another,
    once it has run for DURATION: seconds, or a number with s, m, h or d.

    The default is 0, which makes a standby job. A waiting job displaces only
    jobs whose DURATION is less than its own, and without this option that is
    infinite unless the queue sets one.

    See flux-killbot(1).
    """

    def __init__(self, prog: str) -> None:
        super().__init__(prog, prefix=None)
        self.add_option(
            OPTION,
            nargs="?",
            const="0",
            metavar="DURATION",
            help="Let the job be preempted once it has run for DURATION (default 0)",
        )
        self.add_option(
            AT_ONCE,
            action=_AtOnce,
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
            message = f"{OPTION}: {text!r} is not a duration such as 0, 90 or 10m"
            raise ValueError(message) from None
        # JSON has no number for infinity.
        value = "inf" if math.isinf(seconds) else seconds
        jobspec.setattr("system.preemptible-after", value)
