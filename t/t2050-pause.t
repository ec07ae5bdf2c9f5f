#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot pause and resume'
. "$(dirname "$0")/setup.sh"

test_expect_success 'a standby job that is ahead of a preemptor is parked, and why and status say so' '
	start_cluster simple 2 4 0 && load grace=1h &&
	victim=$(start -N2 --preemptible) &&
	rival=$(submit -N2 --preemptible --urgency=20) &&
	preemptor=$(submit -N2) &&
	is_warned $victim && is_parked $rival &&
	kb why $rival && says "held until there is room" &&
	kb status && says "1 job held, of which 1 standby"
'
test_expect_success 'pause lets the parked job go, and reprieves the victim' '
	kb pause && says paused &&
	has_priority $preemptor "== 16" && has_priority $rival "== 20" &&
	await $victim exception -m type=preempt-reprieve &&
	answers ".paused and .plans == [] and .held == 0" status &&
	kb why $preemptor && says "preemption is paused"
'
test_expect_success 'the pause lasts through a reload' '
	load && kb status && says "Preemption is paused" &&
	answers ".kills == 1" plan && kills 0 && is_pending $preemptor
'
test_expect_success 'resume lets the plan go ahead, and lasts too' '
	kb resume && says resumed && is_preempted $victim && starts $preemptor &&
	load && answers ".paused | not" status
'

finish
