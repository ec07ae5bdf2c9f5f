#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Each Python file that Flux loads, under Python 3.6. scripts/check-oldest runs this.'
. "$(dirname "$0")/setup.sh"

write_task

# follows NAME COMMAND...: the command runs that task, which is preempted once and then exits with 7.
follows() {
	_task=$1 && shift
	timeout "$PATIENCE" "$@" -o cpu-affinity=off ./task "$_task" 7 </dev/null &
	_waiter=$!
	wait_until test -s "$_task" && warn "$(cat "$_task")" && test_expect_code 7 wait $_waiter
}

test_expect_success 'the Python of an instance, and of its jobs, is 3.6' '
	start_instance simple --test-size=2 "--conf=queues.s={}" --conf=policy.jobspec.defaults.system.queue=s &&
	flux queue start --all --quiet && load queues.s.preemptible-after=0 queues.s.requeue=1 &&
	flux run flux python -c "import sys; sys.exit(sys.version_info[:2] != (3, 6))"
'
test_expect_success 'every file loads, with the example that an operator runs' '
	(cd "$KILLBOT_SOURCE" && find src/cli/share src/relay docs/examples -name "*.py") >files &&
	test -s files && (cd "$KILLBOT_SOURCE" && xargs flux python -c "
import importlib, os, runpy, sys
sys.path.append(\"src/relay/killbot_relay\")
for path in sys.argv[1:]:
    if \"/flux_killbot/\" in path:
        importlib.import_module(\"flux_killbot.\" + os.path.basename(path)[:-3])
    else:
        runpy.run_path(path)
") <files
'
test_expect_success 'flux run and flux submit --wait follow a requeue' '
	follows a flux run --preemptible --requeue=1 && follows b flux submit --wait
'
test_expect_success 'so does the executor' '
	flux python "$SHARNESS_TEST_SRCDIR/scripts/followers.py" executor
'
test_expect_success 'the relay warns the tasks of a nested instance' '
	load && nested_job_saves_and_resumes
'

finish
