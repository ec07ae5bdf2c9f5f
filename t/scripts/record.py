"""Play scenes in a new instance, and print what t/cargo/replay.rs replays.

Usage: flux python record.py killbot.so simple|backfill|fluxion|fluxion-easy
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import flux
import flux.job

STANDBY = "-S preemptible-after=0"
# The last job of each scene waits, and the others run. Four nodes have 4 cores and 2 GPUs each.
SCENES = {
    "whole nodes": [f"-N2 {STANDBY}", f"-N1 {STANDBY}", "-N1 -S preemptible-after=1h", "-N1"],
    "shared nodes": [
        "-N2 --requires=rank:2-3",
        f"-n1 -c3 --requires=rank:0 {STANDBY}",
        "-n2 --requires=rank:1",
        f"-n2 --requires=rank:1 {STANDBY}",
        "-n1 -c3",
    ],
    "GPUs": [
        "-N3 --requires=rank:1-3",
        "-n1 -g1",
        f"-n1 -g1 {STANDBY} -S bank=lab:x@c -S killbot.grace=1m --signal=USR1@60",
        f"-n1 {STANDBY}",
        "-n1 -g1",
    ],
    "uneven tasks": ["-N2 -n2", f"-N2 -n5 {STANDBY}", "-N4 -n9"],
    "constraints": [f"-N1 --requires=big {STANDBY}", f"-N3 {STANDBY}", "-N1 --requires=big"],
}
AMENDER = """
def amend(R, hwloc_xml=None):
    R["execution"]["properties"] = {"big": "3"}
    return R
"""


def run(command):
    return subprocess.run(["flux", *command.split()], check=True, stdout=subprocess.PIPE).stdout


def play(handle, jobs):
    submit = "submit -t2h -S exec.test.run_duration=1h --env=-* --rlimit=-* --cwd=/"
    ids = []
    for options in jobs:
        ids.append(
            flux.job.JobID(run(f"{submit} --wait-event=start {options} true").decode().strip())
        )
    run("cancel --all --quiet")
    run("queue idle --quiet")
    recorded = []
    for job in ids:
        stored = flux.job.job_kvs_lookup(handle, job, keys=["jobspec", "R", "eventlog"])
        stored["eventlog"] = [json.loads(line) for line in stored["eventlog"].splitlines()]
        recorded.append({**stored, "id": int(job)})
    return recorded


def record(plugin, scheduler):
    handle = flux.Flux()
    run(f"jobtap load {plugin} kill-after=0 grace=0")
    topics = ["resource.status", "job-manager.stats-get"]
    if scheduler.startswith("fluxion"):
        topics += ["sched-fluxion-qmanager.params", "sched-fluxion-resource.params"]
    answers = {topic: handle.rpc(topic, {}).get() for topic in topics}
    modules = handle.rpc("module.list", {}).get()["mods"]
    answers["module.list"] = {
        "mods": [{key: m[key] for key in ("name", "services")} for m in modules]
    }
    scenes = {name: play(handle, jobs) for name, jobs in SCENES.items()}
    version = handle.attr_get("version")
    json.dump({"flux-core": version, "answers": answers, "scenes": scenes}, sys.stdout)
    print()


def start_instance(plugin, scheduler):
    family, _, policy = scheduler.partition("-")
    module = "sched-fluxion-qmanager" if family == "fluxion" else f"sched-{family}"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "amend.py").write_text(AMENDER)
        nodes = {
            "nnodes": 4,
            "cores-per-node": 4,
            "gpus-per-node": 2,
            "amend-r": f"{scratch}/amend.py",
        }
        settings = {f"fake-resources.{key}": value for key, value in nodes.items()}
        settings["modules.alternatives.sched"] = module
        if family == "fluxion":
            settings["sched-fluxion-qmanager.queue-policy"] = policy or "fcfs"
        else:
            settings["modules.alternatives.feasibility"] = module
        options = [f"--conf={key}={value}" for key, value in settings.items()]
        inside = ["flux", "python", __file__, os.path.abspath(plugin), scheduler, "inside"]
        subprocess.run(["flux", "start", *options, *inside], check=True)


if len(sys.argv) > 3:
    record(*sys.argv[1:3])
else:
    start_instance(*sys.argv[1:3])
