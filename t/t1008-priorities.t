#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Priorities from a plugin that answers after killbot'
. "$(dirname "$0")/setup.sh"

# As afresh, with the site's plugin loaded last.
afresh_before_site() {
	afresh "$@" && flux jobtap remove late-priority.so && flux jobtap load "$PWD/late-priority.so"
}

test_expect_success 'a standby job is parked whatever its true priority, and gets that back' '
	cc -shared -fPIC -o late-priority.so "$SHARNESS_TEST_SRCDIR/scripts/late-priority.c" \
		$(pkg-config --cflags flux-core) &&
	start_cluster simple 1 4 0 && load && flux jobtap load "$PWD/late-priority.so" &&
	victim=$(start -N1 $STANDBY) && backlog=$(submit -N1 $STANDBY -S site-priority=500) &&
	preemptor=$(submit -N1) && starts $preemptor && kills 1 && is_parked $backlog &&
	unload && has_priority $backlog "== 500"
'
test_expect_success 'so it is when it arrives during a plan' '
	afresh_before_site grace=1h && victim=$(start -N1 $STANDBY) &&
	preemptor=$(submit -N1) && is_warned $victim &&
	rival=$(submit -N1 $STANDBY -S site-priority=700) &&
	is_parked $rival && flux cancel $victim && starts $preemptor && is_pending $rival &&
	unload && has_priority $rival "== 700"
'
test_expect_success 'nothing dies for a job that the plugin holds' '
	afresh_before_site && victim=$(start -N1 $STANDBY) &&
	held=$(submit -N1 -S site-priority=0) &&
	wait_until verdict $held ".reason.kind == \"held\"" && untouched $victim
'
test_expect_success 'nor for one that has no priority yet, until it has' '
	afresh_before_site && victim=$(start -N1 $STANDBY) &&
	preemptor=$(submit -N1 -S site-priority=-1) && await $preemptor depend &&
	wait_until query ".\"kill-active\" | not" && untouched $victim &&
	rpc job-manager.late-priority.release "{\"id\": $(dec $preemptor)}" &&
	is_preempted $victim && starts $preemptor
'
finish
