#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Dependents follow a job through its requeues'
. "$(dirname "$0")/setup.sh"

SHORT=--setattr=exec.test.run_duration=0.01s

# after KIND JOB: a dependent.
after() {
	submit -n1 "$SHORT" --dependency="after$1:$2"
}

is_failed() {
	for job; do await "$job" exception -m type=dependency -m severity=0 || return; done
}

# needs_plugin JOB: the usual listing says so.
needs_plugin() {
	flux jobs "$1" >out && says "depends:after-success=.*needs-killbot-loaded"
}

# followed N: waits until so many jobs follow one.
followed() {
	status_is ".followers == $1"
}

# until_told NAME: a real job that exits with the status in that file, once it exists.
until_told() {
	flux submit -n1 "$STANDBY" --requeue sh -c "until test -s $1; do sleep 0.1; done; exit \$(cat $1)"
}

test_expect_success 'no kind starts or fails at a requeue, nor does one submitted later against the first id' '
	mkdir state && start_instance simple -Sstatedir=state && load &&
	first=$(until_told status.a) && ok=$(after ok $first) && notok=$(after notok $first) &&
	any=$(after any $first) && except=$(after except $first) &&
	second=$(evict $first) && third=$(evict $second) && late=$(after ok $first) && begun=$(after start $first) &&
	await $late killbot -m job=$third && await $ok killbot -m job=$third && starts $begun &&
	is_pending $ok $notok $any $except $late && followed 5 && kb status && says "^5 jobs waiting for the last run"
'
test_expect_success 'with the plugin removed they wait, and the operator and their users are told' '
	starts $third && unload && logged "dependencies keep waiting $ok" && needs_plugin $ok &&
	echo 0 >status.a && await $third clean && is_pending $ok $notok $any $except $late
'
test_expect_success 'so they do through a restart without it, and a purge of the earlier ids' '
	flux job purge --force $first $second && start_instance simple -Sstatedir=state &&
	flux queue start --quiet && is_pending $ok $notok $any $except $late && needs_plugin $ok
'
test_expect_success 'then each is judged by the last job' '
	load && starts $ok $any $late && is_failed $notok $except && followed 0
'
test_expect_success 'if the last job fails, it is the other way round' '
	first=$(until_told status.b) && ok=$(after ok $first) && notok=$(after notok $first) &&
	except=$(after except $first) && evict $first && echo 3 >status.b && starts $notok && is_failed $ok $except
'
test_expect_success 'a job whose requeues are used up has failed' '
	first=$(start -n1 $STANDBY --requeue=1) && ok=$(after ok $first) && except=$(after except $first) &&
	second=$(evict $first) && starts $second && wait_until flux killbot preempt $second &&
	starts $except && is_failed $ok
'
test_expect_success 'after a restart, a new dependent on the first id follows' '
	flux queue stop --quiet && first=$(submit -n1 $STANDBY --requeue) && flux queue start --quiet && starts $first &&
	flux queue stop --quiet && second=$(evict $first) && start_instance simple -Sstatedir=state && load &&
	ok=$(after ok $first) && await $ok killbot -m job=$second && flux killbot cancel $first && is_failed $ok &&
	flux queue start --quiet
'
test_expect_success 'they follow unless the job or the site says otherwise' '
	afresh requeue-dependents=false &&
	plain=$(start -n1 $STANDBY -S killbot.requeue=1) && ok=$(after ok $plain) && evict $plain && is_failed $ok &&
	afresh && stays=$(start -n1 $STANDBY -S killbot.requeue=1 -S killbot.dependents=stay) && ok=$(after ok $stays) &&
	evict $stays && is_failed $ok && flux killbot cancel $stays &&
	plain=$(start -n1 $STANDBY -S killbot.requeue=1) && ok=$(after ok $plain) && any=$(after any $plain) &&
	await $ok killbot -m job=$(evict $plain) && is_pending $ok
'
test_expect_success 'if the target was purged unseen, afterany is met and the others fail with the reason' '
	unload && last=$(successor $plain) && flux cancel $last && await $last clean &&
	flux job purge --force $last && load && starts $any && is_failed $ok &&
	flux job eventlog $ok | grep "purged while killbot was not loaded"
'
test_expect_success 'the scheme is of no use against the job of another user' '
	start_cluster simple 1 4 0 --conf=exec.testexec.allow-guests=true && load &&
	target=$(start -n1 $STANDBY --requeue) &&
	! submit_for 4321 -n1 --dependency=killbot-afterok:$target 2>err && grep "no job of yours" err &&
	! submit_for 4321 -n1 --dependency=afterok:$target 2>err && grep "Permission denied" err
'
finish
