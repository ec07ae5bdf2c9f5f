#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only

# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The helpers in sharness.d pass failures on'
. "$(dirname "$0")/setup.sh"

log_failed_call() {
	flux logger --severity=err --appname=job-manager "killbot: could not pass this test" &&
		wait_until grep -q "could not pass" instance.log
}

test_expect_success 'an instance that exits cleanly is replaced' '
	start_cluster simple 1 1 0 && first=$FLUX_URI &&
	start_cluster simple 1 1 0 && test "$FLUX_URI" != "$first"
'
test_expect_success 'nothing is true of a job that does not exist' '
	test_must_fail is_pending f2 && test_must_fail time_of f2 true
'
test_expect_success 'starting an instance gives the status of one that crashed' '
	kill -KILL "$(flux getattr broker.pid)" &&
	test_expect_code 137 start_cluster simple 1 1 0
'
test_expect_success 'with no instance, the plugin cannot be unloaded' '
	test_must_fail unload
'
test_expect_success 'starting an instance fails if the last logged a failed call' '
	start_cluster simple 1 1 0 && log_failed_call &&
	test_must_fail start_cluster simple 1 1 0 2>err && grep "could not pass" err
'
test_expect_success 'a crash on purpose does not excuse a failed call' '
	start_cluster simple 1 1 0 && log_failed_call &&
	test_must_fail crash_instance 2>err && grep "could not pass" err
'
test_expect_success 'output that is missing does not omit anything' '
	echo text >out && omits other && rm out && test_must_fail omits other
'
finish
