#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only

# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Rule 9: panics, failed kills, lost state and restarts'
. "$(dirname "$0")/setup.sh"

test_expect_success FAULTS 'a kill that fails is logged and counted, and the others go on' '
	start_cluster backfill 3 4 0 && load_debug &&
	old=$(start -N1 $STANDBY) && other=$(start -N1 $STANDBY) && stubborn=$(start -N1 $STANDBY) &&
	inject "{\"fail-kill\": $(flux job id $stubborn)}" && preemptor=$(submit -N2) &&
	is_preempted $other $old && starts $preemptor && untouched $stubborn &&
	query ".\"failed-kills\" == 1 and .kills == 2" && logged "could not preempt $stubborn: injected"
'
for place in callback turn task; do
	test_expect_success FAULTS "a panic in a $place undoes holds, and stops preemption" '
		afresh && load_debug grace=1h && flux dmesg --clear &&
		victims=$(start -N1 $STANDBY --cc=1-3) && rival=$(submit -N1 $STANDBY) &&
		preemptor=$(submit -N2) && wait_until verdict $preemptor ".verdict == \"planned\"" &&
		is_parked $rival &&
		inject "{\"panic-in\": \"$place\"}" && later=$(submit -N1) &&
		wait_until query ".panic == \"injected in a $place\"" &&
		logged "killbot: panic: injected in a $place" &&
		has_priority $rival "== 16" && has_priority $preemptor "== 16" && kills 0
	'
done
test_expect_success FAULTS 'after a panic jobs are accepted, but updates of their class are not' '
	job=$(submit -N1) && test_must_fail flux update $job preemptible-after=-1 2>err &&
	grep "until it is reloaded" err
'
test_expect_success FAULTS 'a reload starts preemption again' '
	flux cancel $preemptor $job && load && query ".panic == null" && starts $later && kills 1
'
test_expect_success 'stored state of a later release is left alone, and nothing dies' '
	start_cluster simple 1 4 0 && flux kvs put killbot.state="{\"version\": 99}" &&
	victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1) &&
	flux jobtap load "$PLUGIN" kill-after=0 &&
	wait_until logged "preempting nothing: .*a later release wrote it" &&
	untouched $victim && flux kvs get killbot.state | grep 99 &&
	flux kvs unlink killbot.state && is_preempted $victim
'
test_expect_success 'no job is held while the stored state cannot be read' '
	start_cluster simple 1 4 0 && flux kvs put killbot.state="{\"version\": 99}" &&
	flux jobtap load "$PLUGIN" && wait_until logged "preempting nothing" &&
	firm=$(start -N1) && normal=$(submit -N1) && standby=$(submit -N1 $STANDBY) &&
	flux cancel $normal $firm && starts $standby
'

# Jobs are to run on through a shutdown.
export FLUX_DISABLE_JOB_CLEANUP=t

restart() {
	mkdir -p state && start_cluster simple 2 4 0 -Sstatedir=state \
		"--conf=job-manager.plugins=[{\"load\": \"$PLUGIN\"}]" "$@"
}

test_expect_success 'after a restart, promises count from the true start' '
	restart --conf=job-manager.killbot.kill-after=1h &&
	old=$(start -N1 -S preemptible-after=1h) && promised=$(start -N1 -S preemptible-after=10) &&
	preemptor=$(submit -N1) && await $preemptor priority &&
	restart --conf=job-manager.killbot.kill-after=0 && flux queue start --quiet &&
	is_preempted $promised && starts $preemptor && untouched $old &&
	holds "$(time_of $promised ".name == \"exception\"") - $(time_of $promised ".name == \"start\"") >= 10" &&
	rpc job-manager.killbot.why "{\"id\": $(flux job id $old)}" >why &&
	holds "$(jq ".[\"preemptible-from\"]" why) == $(time_of $old ".name == \"start\"") + 3600"
'
test_expect_success 'a restart in the middle of a grace neither shortens nor repeats it' '
	afresh grace=8 &&
	victim=$(start -N2 $STANDBY) && backlog=$(submit -N1 $STANDBY) && preemptor=$(submit -N2) &&
	is_warned $victim && restart --conf=job-manager.killbot.kill-after=0 &&
	flux queue start --quiet && is_preempted $victim && starts $preemptor &&
	events $victim "map(select(.context.what == \"warned\")) as \$w | (\$w | length) == 1
		and map(select(.context.severity == 0))[0].timestamp >= \$w[0].context.deadline" &&
	is_pending $backlog
'
# Flux itself may fail the jobs that were running when their broker was killed.
test_expect_success 'after a broker is killed in the middle of a plan, no job is stranded' '
	afresh && start -N1 $STANDBY --cc=1-2 >victims &&
	backlog=$(submit -N2 $STANDBY --urgency=20) && load grace=8 && preemptor=$(submit -N2) &&
	is_warned $(cat victims) && is_parked $backlog &&
	flux kvs put --sync synced=1 && crash_instance &&
	restart --conf=job-manager.killbot.kill-after=0 && flux queue start --quiet && starts $preemptor &&
	for job in $(cat victims); do
		events $job "map(select(.context.what == \"warned\")) | length == 1" || return 1
	done &&
	status_is ".held == .parked and .\"plan-count\" == 0" &&
	flux kvs get killbot.log.0 | grep "\"waiter\":$(flux job id $preemptor)" &&
	flux cancel $preemptor && starts $backlog && status_is ".held == 0"
'
finish
