#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Whoever waits for a job follows it: commands, Python programs and sweeps'
. "$(dirname "$0")/setup.sh"

write_task

# interrupt NAME...: preempts the first runs of these tasks.
interrupt() {
	for _task; do
		wait_until test -s "$_task" && wait_until flux killbot preempt "$(cat "$_task")" || return
	done
}

# background COMMAND...: its output goes to `out` and `err`. A shell would have it ignore SIGINT.
background() {
	timeout -s KILL "$PATIENCE" env --default-signal=INT "$@" <"${INPUT:-/dev/null}" >out 2>err &
	waiter=$!
}

# ends STATUS: the command in the background.
ends() {
	wait "$waiter"
	_status=$? && cat out err && test "$_status" = "$1"
}

python() {
	flux python "$SHARNESS_TEST_SRCDIR/scripts/followers.py" "$@"
}

test_expect_success 'flux run shows each run with its input, says what happened, and ends as the last did' '
	start_cluster simple 1 4 0 "--conf=queues.s={}" --conf=policy.jobspec.defaults.system.queue=s &&
	flux queue start --all --quiet && load queues.s.preemptible-after=0 queues.s.requeue=1 && echo input >input &&
	INPUT=input background flux run -o cpu-affinity=off sh -c "cat && exec ./task a 7" && interrupt a && ends 7 &&
	test "$(echo $(cat out))" = "input first a input again a" && grep "was preempted, and is requeued as" err
'
test_expect_success 'it fails, with the reason, once the requeues are used up' '
	background flux run -o cpu-affinity=off sh -c "test -s b && exec ./task c; exec ./task b" && interrupt b c &&
	ends 143 && grep "is not requeued: its killbot.requeue=1 is used up" err
'
test_expect_success 'Ctrl-C on its terminal cancels a later run, and a requeue that is owed' '
	python ctrl-c running && python ctrl-c owed && status_is ".\"owed-requeue-count\" == 0"
'
test_expect_success '--cc and --watch show each run, and end with the worst of the last' '
	background flux submit --quiet --cc=0,3 --watch -o cpu-affinity=off ./task "d{cc}" "{cc}" && interrupt d0 d3 &&
	ends 3 && test "$(echo $(sort out))" = "again d0 again d3 first d0 first d3" &&
	test "$(grep -c "is requeued as" err)" = 2
'
test_expect_success 'bulksubmit --wait lasts through an obstacle, a purge and a reload, and no output is lost' '
	background flux bulksubmit --wait --output={}.out -o cpu-affinity=off ./task {} ::: e f && wait_until test -s e -a -s f &&
	flux queue disable -m closed s && interrupt e f && wait_until grep -q "waits to be requeued: .*closed" err &&
	is_owed $(cat e) closed && flux job purge --force $(cat e) && unload && wait_until grep -q "not loaded" err &&
	load queues.s.preemptible-after=0 queues.s.requeue=1 && flux queue enable s && ends 0 &&
	test "$(echo $(cat e.out f.out))" = "first e again e first f again f"
'
test_expect_success 'a job that saves and exits 0 has not succeeded if it does not come back' '
	load grace=1h && background flux submit --wait --preemptible --requeue=1 -S killbot.signal=USR1 -o cpu-affinity=off \
		sh -c "trap \"exit 0\" USR1; test -s g && name=h || name=g; flux job id \$FLUX_JOB_ID >\$name; while :; do sleep 0.1; done" &&
	interrupt g h && ends 1 && grep "used up" err && load queues.s.preemptible-after=0 queues.s.requeue=1
'
for case in executor functions stock; do
	test_expect_success "Python: $case" "python $case"
done
test_expect_success 'wait takes ids as they are saved, counts each job once, and exits with the worst status' '
	flux submit --cc=0,5 -o cpu-affinity=off ./task "i{cc}" "{cc}" >ids && flux submit true >>ids && interrupt i0 i5 &&
	{ printf "\357\273\277" && sed "s/\$/\r\n/" ids && successor $(cat i0); } >saved &&
	test_expect_code 5 flux killbot wait <saved 2>err && grep "^2 finished, 1 failed, 2 restarted" err &&
	grep "$(sed -n 2p ids) failed with status 5" err && flux killbot wait $(sed 2d ids) &&
	printf "%s\nJOBID\n" $(cat i0) | refuses "line 2 of standard input.*JOBID.* is not a job id" cancel &&
	refuses "no job id" wait </dev/null && test_expect_code 1 flux killbot wait $(cat i0) 12345
'
test_expect_success 'wait --all shows progress on a terminal, and cancel --all covers what is owed' '
	owed=$(start -n1) && running=$(start -n1) && held=$(submit -n1 --urgency=hold) &&
	flux queue disable -m closed s && wait_until flux killbot preempt $owed && is_owed $owed closed &&
	python progress && flux queue enable s && fate $owed .cause | grep cancelled &&
	await $running exception -m type=cancel && await $held exception -m type=cancel && flux killbot wait --all
'
finish
