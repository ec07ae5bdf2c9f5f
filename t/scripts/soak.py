"""Random jobs and disturbances in the enclosing instance, then checks read from the eventlogs.

Usage: flux python soak.py killbot.so SEED STEPS

The instance needs eight nodes of four cores and two GPUs, and the queues a and b. Three nodes
must have brokers, for the scheduler is not told when any other is undrained.
"""

import json
import math
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import flux
import flux.job
from flux.idset import IDset

PLUGIN, SEED, STEPS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
BROKERS, QUEUES = 3, ("a", "b")
PATIENCE = 3 * int(os.environ.get("PATIENCE", "60"))
handle, dice = flux.Flux(), random.Random(SEED)
classes = {}


def ask(topic, **payload):
    return json.loads(handle.rpc(topic, payload).get_str() or "null")


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            subprocess.run("flux jobs; flux killbot status; flux dmesg | tail", shell=True)
            sys.exit(f"never came true: {what}")
        time.sleep(0.2)


def active_jobs():
    return [job["id"] for job in ask("job-manager.list", max_entries=0)["jobs"]]


def submit():
    """Standby jobs never end by themselves, so the others can all finish only by preemption."""
    promise = dice.choice([0, 0, 0, 0, 0.3, 1, math.inf, math.inf])
    if dice.random() < 0.5:
        nodes = dice.choice([1, 1, 2, 4])
        shape = {"num_nodes": nodes, "num_tasks": nodes, "exclusive": True}
    else:
        shape = {"num_tasks": dice.randint(1, 3), "cores_per_task": dice.randint(1, 3)}
        shape["gpus_per_task"] = dice.choice([None, None, 1])
    spec = flux.job.JobspecV1.from_command(["true"], **shape)
    spec.environment, spec.queue = {}, dice.choice(QUEUES)
    spec.duration = dice.choice([1800, 3600, 7200])
    runs = 7200 if promise == 0 else dice.uniform(0.05, 1.2)
    spec.setattr("system.exec.test.run_duration", f"{runs}s")
    if promise < math.inf:
        spec.setattr("system.preemptible-after", promise)
    classes[int(flux.job.submit(handle, spec, urgency=dice.choice([8, 16, 16, 20])))] = promise


def cancel():
    with suppress(OSError, IndexError):
        flux.job.cancel(handle, dice.choice(active_jobs()))


def load():
    grace = dice.choice([0, 0, 0.4])
    # The disturbances spoil more plans than a real instance would.
    conf = {"kill-after": 0.05, "kill-repeat": 1, "grace": grace, "max-plans": 100}
    ask("job-manager.jobtap", load=PLUGIN, conf=conf)


def reload_plugin():
    ask("job-manager.jobtap", remove="killbot.so")
    load()


def set_node(rank, usable):
    # It may be in that state already.
    with suppress(OSError):
        ask("resource.undrain" if usable else "resource.drain", targets=str(rank))


def set_queue(name, start):
    ask("job-manager.queue-start", name=name, start=start, nocheckpoint=True, all=False)


def reload_scheduler():
    def module(*words):
        subprocess.run(["flux", "module", *words], check=True)

    name = next(m["name"] for m in ask("module.list")["mods"] if "sched" in m["services"])
    module("remove", name)
    if "fluxion" in name:
        module("reload", "sched-fluxion-resource")
    module("load", name)


def disturb():
    steps = {
        submit: 60,
        cancel: 5,
        reload_plugin: 4,
        lambda: set_node(dice.randrange(BROKERS), dice.random() < 0.7): 5,
        lambda: set_queue(dice.choice(QUEUES), dice.random() < 0.8): 5,
        reload_scheduler: 1,
    }
    for step in dice.choices(list(steps), list(steps.values()), k=STEPS):
        step()
        time.sleep(dice.uniform(0, 0.15))


def is_at_rest():
    status = ask("job-manager.killbot.status")
    assert status["trouble"] is None or "stopped" not in status["trouble"], status["trouble"]
    only_standby = all(classes[job] == 0 for job in active_jobs())
    return only_standby and not status["plan-count"] and status["held"] == status["parked"]


def eventlog(job):
    return ask("job-manager.getattr", id=job, attrs=["eventlog"])["eventlog"]


def check_victim(job):
    """Returns whether the job was ended."""
    started = deadline = preemptor = None
    ended = False
    for event in eventlog(job):
        context = event.get("context", {})
        if event["name"] == "start":
            started = event["timestamp"]
        elif context.get("what") == "warned":
            assert deadline is None, f"{job} was warned twice"
            deadline = context["deadline"]
        elif context.get("what") == "reprieved":
            deadline = None
        elif context.get("type") == "preempt":
            preemptor = flux.job.JobID(context["note"].split("for job ")[1].split()[0])
            assert classes[job] < classes[int(preemptor)], f"{job} yielded to no greater class"
            if context["severity"] == 0:
                ended = True
                assert event["timestamp"] >= started + classes[job], f"{job} lost its promise"
                assert event["timestamp"] >= (deadline or 0), f"{job} lost its grace"
    return ended


def has_started(job):
    return any(event["name"] == "alloc" for event in eventlog(job))


def has_own_priority(job):
    contexts = [event.get("context", {}) for event in eventlog(job)]
    priorities = [context["priority"] for context in contexts if "priority" in context]
    return has_started(job) or priorities[-1] == contexts[0]["urgency"]


def only_parked_jobs_are_held():
    held = [job for job in active_jobs() if not has_own_priority(job)]
    reasons = [ask("job-manager.killbot.why", id=job).get("reason", {}) for job in held]
    is_counted = len(held) == ask("job-manager.killbot.status")["parked"]
    return is_counted and all(reason.get("kind") == "parked" for reason in reasons)


def empty_the_nodes():
    """Cancels the running jobs, and waits for the backlog to take their place."""
    jobs = active_jobs()
    pending = [job for job in jobs if not has_started(job)]
    for job in set(jobs) - set(pending):
        flux.job.cancel(handle, job)
    wait_until(lambda: not pending or any(map(has_started, pending)), "a parked job starts")


def tables_agree():
    """The plugin's allocations, summed by node, against the job manager's own."""
    ours, theirs = Counter(), Counter()
    page = {"next": 0}
    while page["next"] is not None:
        page = ask("job-manager.killbot.jobs", after=page["next"])
        for state in (job["state"] for job in page["jobs"] if "run" in job["state"]):
            for share in state["run"]["shares"]:
                ours[share["rank"], "core"] += share["amount"]["cores"]
                ours[share["rank"], "gpu"] += share["amount"]["gpus"]
    for group in ask("job-manager.resource-status")["allocated"]["execution"]["R_lite"]:
        for rank in IDset(group["rank"]):
            for kind, ids in group["children"].items():
                theirs[rank, kind] += IDset(ids).count()
    return +ours == +theirs and bool(+ours)


for queue in QUEUES:
    set_queue(queue, True)
load()
disturb()
for queue in QUEUES:
    set_queue(queue, True)
for node in range(BROKERS):
    set_node(node, True)
wait_until(is_at_rest, "every job that can be served has been")
wait_until(only_parked_jobs_are_held, "only parked jobs stay held")
wait_until(tables_agree, "the table of allocations is Flux's own")
empty_the_nodes()
ask("job-manager.jobtap", remove="killbot.so")
wait_until(lambda: all(map(has_own_priority, active_jobs())), "removal undoes every hold")
victims = sum(map(check_victim, classes))
print(f"seed {SEED}: {len(classes)} jobs, {victims} preempted")
assert victims > 0, "the workload put the plugin to no test"
