#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The plugin under valgrind'
. "$(dirname "$0")/setup.sh"

if ! command -v valgrind >/dev/null || ! test_have_prereq FAULTS; then
	skip_all="this needs valgrind and a debug build"
	test_done
fi

PATIENCE=300
PLUGIN=$PWD/debug/killbot.so
WRAP=--wrap=valgrind,--leak-check=full,--keep-debuginfo=yes,--num-callers=40
WRAP=$WRAP,--child-silent-after-fork=yes,--log-file=valgrind.log
export PATIENCE WRAP

# Prints the first line of each report that has the plugin in its stack.
our_reports() {
	sed 's/^==[0-9]*== *//' valgrind.log | awk -v RS= -F '\n' '/(at|by) 0x[^\n]*killbot/ { print $1 }'
}

test_expect_success 'load and remove it 20 times, under pressure' '
	start_cluster simple 3 4 0 $WRAP &&
	victims=$(start -N1 $STANDBY -S killbot.requeue=1 --cc=1-3) &&
	backlog=$(submit -N1 $STANDBY) && preemptor=$(submit -N2) &&
	for i in $(seq 10); do
		load dry-run=true && unload &&
		flux jobtap load "$PLUGIN" dry-run=true && unload || return 1
	done
'
test_expect_success 'warn, preempt and requeue' '
	load grace=1 && starts $preemptor && kills 2 &&
	wait_until eval "flux kvs get killbot.log.0 | grep -q new-job" &&
	for service in status list jobs cluster; do rpc job-manager.killbot.$service >/dev/null || return 1; done
'
test_expect_success 'valgrind finds nothing of ours but the leak that is planted for it' '
	inject "{\"leak-bytes\": 4321}" && stop_instance &&
	our_reports >reports && cat reports &&
	test "$(wc -l <reports)" = 1 && grep "^4,321 bytes in 1 blocks are definitely lost" reports
'
test_done
