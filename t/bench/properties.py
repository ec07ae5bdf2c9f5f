# SPDX-License-Identifier: LGPL-3.0-only

"""Gives the fake nodes the properties that `instance.queues_on` asks for. Flux runs this."""

import json
import os
from typing import Any


def amend(R: dict[str, Any], hwloc_xml: str | None = None) -> dict[str, Any]:
    R["execution"]["properties"] = json.loads(os.environ["KILLBOT_BENCH_PROPERTIES"])
    return R
