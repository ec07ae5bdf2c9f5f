# SPDX-License-Identifier: LGPL-3.0-only
"""On PYTHONPATH, this makes Flux's Python programs run under the interpreter in KILLBOT_PYTHON.

Flux has the path of its own built in. Its bindings use the stable ABI, so others can load them.
"""

import os
import sys

OTHER = os.environ["KILLBOT_PYTHON"]

if os.path.realpath(sys.executable) != os.path.realpath(OTHER):
    with open("/proc/self/cmdline", "rb") as command:
        os.execv(OTHER, [os.fsencode(OTHER), *command.read().split(b"\0")[1:-1]])
