#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Automatic patience'
. "$(dirname "$0")/setup.sh"

test_expect_success 'a job waits for a time limit that is cheaper than a kill, and is told what that saves' '
	start_cluster simple 5 4 0 && load patience=auto max-patience=1h && victim=$(start -N4 $STANDBY) &&
	brief=$(start -N1 --time-limit=8s) && preemptor=$(submit -N1) &&
	wait_until verdict $preemptor ".reason.kind == \"patient\" and .reason.saves > 0" &&
	kb why $preemptor && says "It waits until they do, in .* saves .* core-hours" &&
	starts $preemptor && untouched $victim
'
test_expect_success 'it never waits for one that is past max-patience' '
	afresh patience=auto max-patience=2 && victim=$(start -N4 $STANDBY) &&
	brief=$(start -N1 --time-limit=60s) && preemptor=$(submit -N1) && is_preempted $victim && starts $preemptor &&
	untouched $brief
'
finish
