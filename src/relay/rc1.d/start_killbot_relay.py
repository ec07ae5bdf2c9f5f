# SPDX-License-Identifier: LGPL-3.0-only
"""Starts flux-killbot's relay in a Flux instance that may be preempted. Flux runs this in rc1."""

import json
import sys
from pathlib import Path
from typing import Any

import flux
import flux.subprocess
from flux.constants import FLUX_JOB_LOOKUP_CURRENT
from flux.job import JobID
from flux.modprobe import task

LABEL = "killbot-relay"
RELAY = Path(__file__).resolve().parents[1] / "killbot_relay"


def _may_be_warned(parent: Any, job: int) -> bool:
    request = {"id": job, "keys": ["jobspec"], "flags": FLUX_JOB_LOOKUP_CURRENT}
    jobspec = json.loads(parent.rpc("job-info.lookup", request).get()["jobspec"])
    system = jobspec["attributes"].get("system", {})
    own = system.get("killbot")
    # A job that names its signal may be made preemptible while it runs.
    if isinstance(own, dict) and "signal" in own:
        if str(own["signal"]).lower() != "none":
            return True
    elif "preemptible-after" in system:
        return True
    return _has_relay(parent)


def _has_relay(instance: Any) -> bool:
    if int(instance.attr_get("instance-level")) == 0:
        return False
    try:
        processes = instance.rpc("rexec.list", {}, nodeid=0).get()["procs"]
    except PermissionError:
        return False
    return any(process.get("label") == LABEL for process in processes)


@task(LABEL, ranks="0", after=["*"], needs_attrs=["jobid", "parent-uri"])  # type: ignore[misc]
def start_relay(context: Any) -> None:
    try:
        parent = flux.Flux(context.attr_get("parent-uri"))
        if _may_be_warned(parent, int(JobID(context.attr_get("jobid")))):
            command = ["flux", "python", str(RELAY)]
            flux.subprocess.rexec_bg(context.handle, command, label=LABEL).get()
    except Exception as error:
        # An error here would end the instance, and a job is better off unwarned.
        print(f"killbot: no warning will reach this job's tasks: {error}", file=sys.stderr)
