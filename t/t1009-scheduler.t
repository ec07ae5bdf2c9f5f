#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description="Prologs, and taking the scheduler's word"
. "$(dirname "$0")/setup.sh"

# A prolog that outlasts a promise of 2 s, and then ends when we say so.
cat >prolog <<-'EOT'
	#!/bin/sh
	sleep 2
	until test -e "$1/go" || ! test -d "$1"; do sleep 0.2; done
EOT
chmod +x prolog
PROLOG="[\"$PWD/prolog\", \"$PWD\"]"
QMANAGER=--conf=sched-fluxion-qmanager

# Gives Fluxion a graph in which each of two nodes has a socket of four cores.
cat >sockets.py <<-'EOT'
	def amend(R, hwloc_xml=None):
	    vertices, edges = [], []

	    def add(parent, kind, base, number, rank):
	        name, above = f"{base}{number}", parent["metadata"]["paths"]["containment"] if parent else ""
	        metadata = {"type": kind, "basename": base, "name": name, "id": number, "rank": rank}
	        metadata["paths"] = {"containment": f"{above}/{name}"}
	        vertices.append({"id": str(len(vertices)), "metadata": metadata})
	        if parent:
	            edges.append({"source": parent["id"], "target": vertices[-1]["id"]})
	        return vertices[-1]

	    cluster = add(None, "cluster", "cluster", 0, -1)
	    for rank in range(2):
	        socket = add(add(cluster, "node", "fake", rank, rank), "socket", "socket", 0, rank)
	        for core in range(4):
	            add(socket, "core", "core", core, rank)
	    R["scheduling"] = {"graph": {"nodes": vertices, "edges": edges}}
	    return R
EOT

# Asks for the sockets of both nodes.
submit_sockets() {
	_jobspec=$(submit -N2 --dry-run) && printf '%s' "$_jobspec" | jq '.resources[0].with[0].with =
		[{type: "socket", count: 1, with: [{type: "core", count: 4}]}]' |
		flux job submit --flags=novalidate
}

# cluster FILTER: succeeds if jq's FILTER holds for the plugin's view of the instance.
cluster() {
	satisfies "$1" rpc job-manager.killbot.cluster
}

# Waits until the plugin has given a reason why the job must wait.
is_refused() {
	wait_until events "$1" 'any(.name == "memo" and .context.killbot)'
}

# estimate JOB: prints when the scheduler means to start it, once it has said.
estimate() {
	_request="{\"id\": $(flux job id "$1"), \"attrs\": [\"annotations\"]}"
	wait_until satisfies .job.annotations.sched.t_estimate rpc job-list.list-id "$_request" &&
		rpc job-list.list-id "$_request" | jq -e .job.annotations.sched.t_estimate
}

# is_preempted_after JOB SECONDS: of its own run time.
is_preempted_after() {
	is_preempted "$1" &&
		holds "$(time_of "$1" '.name == "exception"') >= $(time_of "$1" '.name == "start"') + $2"
}

test_expect_success 'a promise counts from the end of the prolog' '
	start_cluster simple 1 4 0 "--conf=job-manager.prolog.command=$PROLOG" &&
	flux jobtap load perilog.so && load && touch go &&
	victim=$(submit -N1 -S preemptible-after=2) && await $victim alloc && preemptor=$(submit -N1) &&
	is_preempted_after $victim 2 && starts $preemptor
'
test_expect_success 'so it does for a job that is made preemptible as it runs' '
	victim=$preemptor && preemptor=$(submit -N1) && flux update $victim preemptible-after=8 &&
	is_preempted_after $victim 8 && starts $preemptor
'
test_expect_success 'no job is ended in its prolog, before a reload or after' '
	afresh && rm go && victim=$(submit -N1 $STANDBY) && await $victim prolog-start &&
	preemptor=$(submit -N1) && is_refused $preemptor && untouched $victim &&
	load && wait_until verdict $preemptor ".verdict == \"waits\"" &&
	untouched $victim && touch go && is_preempted_after $victim 0 && starts $preemptor
'
test_expect_success 'nor one that is made preemptible in its prolog' '
	afresh && rm -f go && victim=$(submit -N1) && await $victim prolog-start &&
	flux update $victim preemptible-after=0 &&
	preemptor=$(submit -N1) && is_refused $preemptor && untouched $victim &&
	touch go && is_preempted_after $victim 0 && starts $preemptor
'
test_expect_success 'sched-simple brings no warning, and sched-backfill one, with no job' '
	touch go && afresh && ! logged "scheduler is sched-backfill" &&
	start_cluster backfill 1 4 0 && load && wait_until logged "warning.*scheduler is sched-backfill" &&
	cluster ".\"scheduler-details\".depths == {}" &&
	test "$(flux dmesg | grep -c "scheduler is sched-backfill")" = 1
'

test_expect_success FLUXION 'with a queue depth of 3, room is made for the third job' '
	start_cluster fluxion-easy 4 4 0 $QMANAGER.queue-params.queue-depth=3 && load &&
	cluster ".\"scheduler-details\".depths[\"\"] == {queue: 3, reservations: 1}" &&
	start -N3 --requires=rank:1-3 && victim=$(start -N1 $STANDBY) &&
	submit -N1 --requires=rank:1 --cc=1-2 && preemptor=$(submit -N1 --requires=rank:0) &&
	is_preempted $victim && starts $preemptor
'
test_expect_success FLUXION 'and not for the fourth' '
	afresh && start -N3 --requires=rank:1-3 && standby=$(start -N1 $STANDBY) &&
	submit -N1 --requires=rank:1 --cc=1-3 && preemptor=$(submit -N1 --requires=rank:0) &&
	wait_until verdict $preemptor ".reason.kind == \"behind\"" && answers ".kills == 0" plan &&
	kills 0 && untouched $standby
'
test_expect_success FLUXION 'nothing dies for a gap that only an extended time limit opens' '
	afresh && long=$(start -N3 --requires=rank:1-3 --time-limit=30m) &&
	standby=$(start -N1 $STANDBY --time-limit=20m) && flux update $long duration=10h &&
	await $long resource-update && head=$(submit -N4) &&
	holds "$(estimate $head) < $(time_of $long ".name == \"alloc\"") + 1900" &&
	preemptor=$(submit -N1 --time-limit=1h) && is_refused $preemptor && untouched $standby
'
test_expect_success FLUXION 'no job dies on a node that is down in Fluxion alone' '
	afresh && start -N2 --requires=rank:2-3 && old=$(start -N1 --requires=rank:0 $STANDBY) &&
	young=$(start -N1 $STANDBY) && flux ion-resource set-status /cluster0/fake1 down &&
	wait_until cluster ".survey.unusable == \"1\"" &&
	preemptor=$(submit -N1) && is_preempted $old && starts $preemptor && untouched $young
'
test_expect_success FLUXION 'until it is up again' '
	flux ion-resource set-status /cluster0/fake1 up && wait_until cluster ".survey.unusable == \"\"" &&
	preemptor=$(submit -N1) && is_preempted $young && starts $preemptor
'

# Fake nodes cannot be drained.
test_expect_success FLUXION 'a head that needs a drained node keeps nobody waiting' '
	start_instance fluxion-easy --test-size=4 && load &&
	start -N2 --requires=rank:1-2 && victim=$(start -N1 --requires=rank:0 $STANDBY) &&
	flux resource drain 3 && submit -N2 --requires=rank:0,3 &&
	preemptor=$(submit -N1 --requires=rank:0 --time-limit=9h) &&
	is_preempted $victim && starts $preemptor
'
test_expect_success FLUXION 'and its reservation goes to the next job' '
	afresh && start -N2 --requires=rank:1-2 && standby=$(start -N1 --requires=rank:0 $STANDBY) &&
	submit -N2 --requires=rank:0,3 && next=$(submit -N2 --requires=rank:0-1) && estimate $next &&
	preemptor=$(submit -N1 --requires=rank:0 --time-limit=9h) &&
	is_refused $preemptor && untouched $standby
'

test_expect_success FLUXION 'hybrid: nothing dies for a job that would delay a reserved one' '
	start_cluster fluxion-hybrid 4 4 0 $QMANAGER.policy-params.reservation-depth=2 && load &&
	cluster ".\"scheduler-details\".depths[\"\"] == {queue: 32, reservations: 2}" &&
	start -N3 --requires=rank:1-3 && standby=$(start -N1 $STANDBY --time-limit=3h) &&
	submit -N3 --requires=rank:1-3 && second=$(submit -N2 --requires=rank:0-1) && estimate $second &&
	preemptor=$(submit -N1 --requires=rank:0 --time-limit=9h) &&
	is_refused $preemptor && untouched $standby
'
test_expect_success FLUXION 'hybrid: room is made for one that passes only jobs beyond that depth' '
	afresh && start -N3 --requires=rank:1-3 && victim=$(start -N1 $STANDBY --time-limit=3h) &&
	submit -N3 --requires=rank:1-3 --cc=1-2 && submit -N2 --requires=rank:0-1 &&
	preemptor=$(submit -N1 --requires=rank:0 --time-limit=9h) &&
	is_preempted $victim && starts $preemptor
'

test_expect_success FLUXION 'the estimate for an unmodelled head is read' '
	start_cluster fluxion-easy 2 4 0 --conf=fake-resources.amend-r=sockets.py && load &&
	start -N1 --requires=rank:1 && standby=$(start -N1 $STANDBY --time-limit=1h) &&
	head=$(submit_sockets) && begins=$(estimate $head) &&
	cluster ".\"scheduler-details\".estimates | map(.[1]) == [$begins]"
'
test_expect_success FLUXION 'nothing dies for a job that would run past it' '
	long=$(submit -N1 --time-limit=9h) && is_refused $long && untouched $standby
'
test_expect_success FLUXION 'room is made for one that ends before it' '
	flux cancel $long && short=$(submit -N1 --time-limit=10m) &&
	is_preempted $standby && starts $short && is_pending $head
'
finish
