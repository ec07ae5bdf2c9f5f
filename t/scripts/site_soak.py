# SPDX-License-Identifier: LGPL-3.0-only
"""One phase of t6002-requeue-soak.t, in the enclosing instance.

Usage: flux python site_soak.py submit|chain|crash-N|shutdown-N|finish killbot.so SEED JOBS

A phase with a number disturbs the jobs until N quarters of them are over, and leaves the instance
in the middle of their requeues. `finish` judges from the files that the jobs wrote.
"""

import json
import os
import pwd
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

import flux
import flux.job

PHASE, PLUGIN, SEED, JOBS = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
STEPS, LINKS, RUN = 10, 4, 16
PATIENCE = 3 * int(os.environ.get("PATIENCE", "60"))
BEGIN = """trap '' USR1; exec 3<> <(:) 4>>$0.lock; flock -n 4 || touch $0.twin
echo "$FLUX_JOB_ID" >>$0.runs; touch $0.steps
"""
# It exits 0 on its warning, as one that has finished does.
SAVER = f"""{BEGIN}trap 'exit 0' USR1; mapfile done <$0.steps
for ((step = ${{#done[@]}}; step < {STEPS}; step++)); do
    echo $step >>$0.steps; read -t 0.2 -u 3 || true
done
"""
# It is never told, and has time to finish in its grace.
UNAWARE = f"{BEGIN}read -t 0.4 -u 3; seq 0 {STEPS - 1} >>$0.steps"
LINK = f"{SAVER}grep -qx $0 chain || echo $0 >>chain"

handle, dice = flux.Flux(), random.Random(f"{SEED}{PHASE}")


def ask(topic, **payload):
    return json.loads(handle.rpc(topic, payload).get_str() or "null")


def submit(script, file, name, cores=1, **attributes):
    command = ["bash", "--norc", "-c", script, file]
    spec = flux.job.JobspecV1.from_command(command, cores_per_task=cores, name=name)
    spec.cwd, spec.duration = os.getcwd(), 3600
    spec.environment = {"PATH": os.environ["PATH"]}
    spec.setattr_shell_option("cpu-affinity", "off")
    spec.attributes["system"].update({key.replace("_", "-"): it for key, it in attributes.items()})
    return int(flux.job.submit(handle, spec))


def submit_all(kinds, count):
    for number in range(count):
        name = kinds[number % len(kinds)]
        file = f"job-{pwd.getpwuid(os.getuid()).pw_name}-{name}-{number:04}"
        script = {"saver": SAVER, "unaware": UNAWARE, "link": LINK}[name]
        wishes = {"requeue": 10000, **({} if name == "unaware" else {"signal": "USR1"})}
        chain = [{"scheme": "singleton", "value": ""}] if name == "link" else []
        job = submit(script, file, name, preemptible_after=0, killbot=wishes, dependencies=chain)
        for scheme, suffix in ("afterok", "ok"), ("afternotok", "failed"):
            after = [{"scheme": scheme, "value": str(job)}]
            submit(f"cat $0.steps >>$0.{suffix}", file, "dependent", dependencies=after)


def running(*names):
    constraint = {"and": [{"states": [RUN]}, {"name": list(names)}]}
    listed = ask("job-list.list", max_entries=0, attrs=[], constraint=constraint)
    return [job["id"] for job in listed["jobs"]]


def preempt(ids):
    with suppress(BlockingIOError):
        ask("job-manager.killbot.preempt", ids=ids)


def preempt_some():
    preempt([job for job in running("saver", "unaware", "link") if dice.random() < 0.4])


def await_load():
    deadline = time.monotonic() + PATIENCE
    while ask("job-manager.jobtap-query", name="killbot.so")["loading"]:
        assert time.monotonic() < deadline, "the plugin does not finish loading"
        time.sleep(0.02)


def reload_plugin():
    preempt_some()
    time.sleep(dice.uniform(0, 0.15))
    ask("job-manager.jobtap", remove="killbot.so")
    time.sleep(dice.choice([0, 0.3]))
    ask("job-manager.jobtap", load=PLUGIN)
    await_load()


def purge():
    preempt_some()
    for _ in range(5):
        time.sleep(dice.uniform(0, 0.06))
        ask("job-manager.purge", age_limit=-1.0, num_limit=0, batch=50, force=True)


def set_queue(enable):
    ask("job-manager.queue-enable", enable=enable, all=True, reason="soak")


def disabled_queue():
    set_queue(False)
    purge()
    dice.choice([purge, reload_plugin])()
    set_queue(True)


def over():
    return len([*Path().glob("job*.ok"), *Path().glob("job*.failed")])


def until(condition, step=lambda: None):
    progress, deadline = -1, 0
    while not condition():
        if over() > progress:
            progress, deadline = over(), time.monotonic() + PATIENCE
        if time.monotonic() > deadline:
            os.system("flux jobs -A; flux killbot status; flux dmesg | tail")
            os.system("tail -n3 job*.runs exposed; ls job*.ok job*.failed")
            sys.exit("the jobs have stopped finishing")
        step()
        time.sleep(dice.uniform(0.1, 0.6))


def disturb():
    dice.choice([preempt_some, reload_plugin, purge, disabled_queue])()


def await_listing():
    """Until job-list shows every job that has started."""

    def is_current():
        active = ask("job-manager.list", max_entries=0)["jobs"]
        started = {job["id"] for job in active if job["state"] == RUN}
        return started <= set(running("saver", "unaware", "dependent"))

    until(is_current)


def interrupt(quarters):
    """Flux alone fails the jobs that run unwarned as it goes down, so their ids are kept."""
    await_load()
    until(lambda: over() >= JOBS * quarters // 4, disturb)
    ask("job-manager.queue-start", start=False, all=True, nocheckpoint=False)
    await_listing()
    until(lambda: not running("dependent", "unaware"))
    victims = running("saver", "link")
    with open("exposed", "a") as exposed:
        print(*(flux.job.JobID(job).f58plain for job in victims), file=exposed)
    preempt(victims)
    time.sleep(dice.uniform(0.03, 0.15))
    os.system("flux kvs put --sync saved=yes")


def lines(path):
    return Path(path).read_text().replace("ƒ", "f").split() if Path(path).exists() else []


def finish():
    await_load()
    until(lambda: over() >= JOBS + LINKS, disturb)
    until(lambda: not ask("job-manager.list", max_entries=0)["jobs"])
    files = sorted(path.stem for path in Path().glob("job*.runs"))
    whole, failed = [str(step) for step in range(STEPS)], []
    for file in files:
        assert not Path(f"{file}.twin").exists(), f"two runs of {file} met"
        if Path(f"{file}.failed").exists():
            assert lines(f"{file}.runs")[-1] in lines("exposed"), f"{file} failed for no cause"
            assert not Path(f"{file}.ok").exists(), f"{file} both failed and succeeded"
            failed.append(file)
        else:
            assert lines(f"{file}.steps") == whole, f"{file} did {lines(f'{file}.steps')}"
            assert lines(f"{file}.ok") == whole, f"the dependent of {file} saw too little or much"
    chain = lines("chain")
    assert chain == [file for file in files if "link" in file], f"the chain ran as {chain}"
    restarts = sum(len(lines(f"{file}.runs")) - 1 for file in files)
    assert len(files) == JOBS + LINKS and restarts >= JOBS // 8, f"{restarts} restarts of {files}"
    assert ask("job-manager.killbot.status")["owed-requeue-count"] == 0
    print(f"{len(files)} jobs, of which {len(failed)} failed, after {restarts} restarts")


if "-" in PHASE:
    interrupt(int(PHASE[-1]))
elif PHASE == "submit":
    submit_all(["saver", "unaware", "saver"], JOBS // 2)
elif PHASE == "chain":
    submit_all(["link"], LINKS)
else:
    finish()
