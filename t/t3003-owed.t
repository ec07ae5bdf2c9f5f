#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='A requeue is owed until it is made, and is made once'
. "$(dirname "$0")/setup.sh"

AGAIN="$STANDBY -S killbot.requeue=3"
WATCHES="-S killbot.signal=none"

# until_told [OPTION...]: a real job that runs until the file `go` exists.
until_told() {
	rm -f go ready && flux submit -N1 "$STANDBY" --requeue "$@" \
		sh -c 'touch ready; until test -e go; do sleep 0.1; done' && wait_until test -e ready
}

# is_last JOB STATUS: it ends so with no requeue, and has lost nothing.
is_last() {
	test_expect_code "$2" flux killbot wait "$1" && test_must_fail flux job info "$1" killbot &&
		flux killbot pause && flux killbot resume && kb lost && omits "$1"
}

test_expect_success 'it waits for a disabled queue, shows in status and why, and lasts through a reload' '
	start_cluster simple 2 4 0 "--conf=queues.a={}" "--conf=queues.b={}" \
		--conf=exec.testexec.allow-guests=true &&
	flux queue start --all --quiet && load &&
	one=$(start -q a -N1 $AGAIN --job-name=twin) && two=$(start -q a -N1 $AGAIN --job-name=twin) &&
	flux queue disable -m closed a && wait_until flux killbot preempt $one $two &&
	is_owed $one "disabled: closed" && is_owed $two closed &&
	kb status && says "^2 jobs waiting to be requeued" "^$one .*closed" &&
	kb status --prometheus && says "owed_requeues 2$" &&
	kb why $one && says "It waits to be requeued.*closed" &&
	unload && logged "there is no requeue for $one $two" && load && is_owed $two closed &&
	flux queue enable a && starts $(successor $one) $(successor $two) &&
	status_is ".\"owed-requeue-count\" == 0" && test "$(named twin)" = 4
'
test_expect_success 'a victim that is purged as it ends comes back' '
	afresh && victims=$(start -q a -n1 $AGAIN --cc=1-8 --job-name=hasty) &&
	flux python "$SHARNESS_TEST_SRCDIR/scripts/purge_at_end.py" $victims &&
	for victim in $victims; do latest_run $victim 1 || return; done
'
test_expect_success 'it outlasts the purge of the old job and a reload, and its first id still works' '
	afresh && victim=$(start -q a -N1 $AGAIN --job-name=purged) && unwanted=$(start -q a -N1 $AGAIN) &&
	flux queue disable -m closed a && wait_until flux killbot preempt $victim $unwanted &&
	is_owed $victim closed && is_owed $unwanted closed &&
	flux job purge --force $victim $unwanted && load && is_owed $victim closed &&
	kb why $victim && says "purged.*waits to be requeued.*closed" &&
	flux killbot cancel $unwanted && test_expect_code 1 flux killbot wait $unwanted 2>err && grep "cancelled it" err &&
	flux queue enable a && second=$(latest_run $victim 1) && test "$(named purged)" = 1 &&
	third=$(evict $second) && flux job purge --force $second && load && test "$(latest_run $victim 2)" = $third &&
	next=$(submit -q a -N1 --dependency=afterany:$victim --dependency=afterstart:$victim) &&
	await $next killbot -m job=$third && flux killbot cancel $victim && starts $next
'
test_expect_success 'the debts of version 2 of the state are taken over' '
	afresh && victim=$(start -q a -N1 $AGAIN) && flux queue disable -m closed a &&
	wait_until flux killbot preempt $victim && is_owed $victim closed && unload && flux kvs unlink -R killbot &&
	flux kvs put killbot.state="{\"version\": 2, \"requeues\": [[$(dec $victim), 3]]}" &&
	load && is_owed $victim closed && load && flux queue enable a && starts $(successor $victim)
'
test_expect_success 'a job from before the upgrade keeps the default of its queue, and a later one has none' '
	afresh && old=$(start -q a -N1 $STANDBY) && unload && flux kvs put killbot.state="{\"version\": 2}" &&
	load queues.a.requeue=2 && new=$(FLUX_CLI_PLUGINPATH_OVERRIDE="" && export FLUX_CLI_PLUGINPATH_OVERRIDE && start -q a -N1 $STANDBY) &&
	load queues.a.requeue=2 && kb why $new && says "will not be requeued, because it was not given its queue.s default" &&
	evict $(evict $old) && wait_until flux killbot preempt $new && test_expect_code 143 flux killbot wait $new
'
test_expect_success 'cancel gives up one that is owed, and otherwise ends the latest job' '
	afresh && first=$(start -q a -N1 $AGAIN) && second=$(evict $first) && third=$(evict $second) &&
	flux killbot cancel $first && await $third exception -m type=cancel &&
	test_expect_code 1 flux killbot cancel $second 2>err && grep "already ended" err &&
	victim=$(start -q a -N1 $AGAIN) && flux queue disable -m closed a &&
	wait_until flux killbot preempt $victim && is_owed $victim closed &&
	! as_guest 4321 rpc job-manager.killbot.withdraw "{\"id\": $(dec $victim)}" &&
	flux killbot cancel $victim && flux queue enable a && fate $victim .cause | grep cancelled
'
test_expect_success 'why gives the whole chain, and each job knows its count and its first id' '
	kb why $second && says "from first to latest: $first, $(flux job id -t f58 $second), $(flux job id -t f58 $third)" &&
	answers ".count == 2 and .first == $(dec $first)" restarts $third && test "$(flux killbot restarts $first)" = 0 &&
	satisfies ".attributes.system.\"killbot-restart\".count == 2" flux job info $third jobspec
'
test_expect_success 'updates are replayed through several requeues, and a met dependency is dropped' '
	afresh && before=$(start -q a -N1 -S exec.test.run_duration=0.01s) && await $before clean &&
	first=$(submit -q a -N1 --dependency=afterok:$before -S preemptible-after=1h --requeue --urgency=hold) &&
	flux update $first queue=b && flux update $first duration=30m && flux update $first preemptible-after=0s &&
	flux job urgency $first 12 && starts $first && flux job purge --force $before &&
	second=$(evict $first) && third=$(evict $second) && starts $third &&
	satisfies ".attributes.system | [.queue, .duration, .\"preemptible-after\", .dependencies] == [\"b\", 1800, 0, []]" \
		flux job info $third jobspec &&
	test "$(flux jobs -no "{urgency}" $third)" = 12
'
for moment in before after; do
	test_expect_success FAULTS "a reload just $moment the submission leaves one new job" '
		afresh && load_debug && inject "{\"stall-requeue\": \"$moment\"}" &&
		victim=$(start -q a -N1 $AGAIN --job-name=$moment) && wait_until flux killbot preempt $victim &&
		wait_until satisfies ".requeue == \"begun\"" flux job info $victim killbot &&
		{ test $moment = before || wait_until eval "test \$(named after) = 2"; } &&
		load && starts $(successor $victim) && test "$(named $moment)" = 2
	'
done
test_expect_success FAULTS 'a guest whose signature has expired is told before the job ends' '
	afresh && load_debug requeue-guests=true grace=1 && inject "{\"signature-ttl\": 0.001}" &&
	victim=$(submit_for 4321 -q a -N1 $AGAIN) && starts $victim &&
	kb why $victim && says "will not be requeued, because its signature.*has expired" &&
	wait_until flux killbot preempt $victim && fate $victim .cause | grep expired &&
	flux job eventlog $victim | grep "deadline=.* UTC; it will not be requeued"
'
test_expect_success 'a job that exits on its warning after a reprieve is requeued, and wait follows it' '
	mkdir state && start_instance simple -Sstatedir=state && load grace=1h &&
	victim=$(until_told $WATCHES) && preemptor=$(flux submit -N1 true) && is_warned $victim &&
	flux cancel $preemptor && is_reprieved $victim && touch go &&
	flux killbot wait $victim && await $(successor $victim) clean &&
	kb why $victim && says "It was requeued as"
'
test_expect_success 'so is one that exits during its grace with no plugin loaded' '
	victim=$(until_told $WATCHES) && wait_until flux killbot preempt $victim && is_warned $victim &&
	unload && touch go && await $victim clean && load grace=1h && flux killbot wait $victim &&
	successor $victim && kb why $victim && says "was preempted"
'
test_expect_success 'so is one that has reported a checkpoint since its warning, also before a reload' '
	victim=$(until_told) && wait_until flux killbot preempt $victim && is_warned $victim &&
	flux killbot checkpoint $victim && load grace=1h && touch go && flux killbot wait $victim && successor $victim
'
for between in true "flux killbot protect \$victim" unload; do
	test_expect_success "one that was not told has finished, is not run again and is not billed (after $between)" '
		victim=$(until_told) && flux killbot checkpoint $victim && next=$(submit -n1 --dependency=afterok:$victim) &&
		wait_until flux killbot preempt $victim && is_warned $victim && eval "$between" && touch go &&
		await $victim clean && load grace=1h && starts $next && flux cancel $next && is_last $victim 0
	'
done
test_expect_success 'nor is one that its time limit ends in its grace' '
	victim=$(until_told $WATCHES) && wait_until flux killbot preempt $victim && is_warned $victim &&
	flux update $victim duration=5s && await $victim exception -m type=timeout && is_last $victim 142
'
test_expect_success 'one that its owner cancels during its grace is not requeued' '
	victim=$(until_told --job-name=unwanted) && wait_until flux killbot preempt $victim && is_warned $victim &&
	flux cancel $victim && test_expect_code 143 flux killbot wait $victim && test "$(named unwanted)" = 1
'
test_expect_success 'one whose instance shuts down during its grace is' '
	victim=$(until_told --job-name=shutdown) && wait_until flux killbot preempt $victim && is_warned $victim &&
	start_instance simple -Sstatedir=state && touch go && load grace=1h && flux queue start --quiet &&
	flux killbot wait $victim && test "$(named shutdown)" = 2
'
test_expect_success 'and one whose broker is killed, as far as the KVS was saved' '
	victim=$(until_told --job-name=crash) && wait_until flux killbot preempt $victim && is_warned $victim &&
	flux kvs put --sync saved=yes &&
	crash_instance && touch go && start_instance simple -Sstatedir=state && load && flux queue start --quiet &&
	await $(successor $victim) submit && test "$(named crash)" = 2
'
test_expect_success 'wait exits as the last job did, and why and restarts work in a batch script' '
	start_instance simple && load && cat >script <<-"EOT" &&
		#!/bin/sh
		test "$(flux killbot restarts)" = 1 || { touch running && sleep 600; }
		flux killbot why >why.out
		exit 7
	EOT
	first=$(flux batch -n1 $STANDBY --requeue script) && wait_until test -e running &&
	evict $first && test_expect_code 7 flux killbot wait $first && grep "It replaces $first" why.out
'
finish
