#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Requeue, and jobs that lose nothing'
. "$(dirname "$0")/setup.sh"

EXAMPLES=$KILLBOT_SOURCE/docs/examples
export EXAMPLES

# displace JOB: preempts it with a job that ends at once.
displace() {
	starts "$1" && preemptor=$(submit -q a -N1 -S exec.test.run_duration=0.01s) &&
		is_preempted "$1" && await "$preemptor" clean
}

test_expect_success 'a victim is resubmitted with its script, environment, urgency and queue' '
	start_cluster simple 1 4 0 "--conf=queues.a={}" "--conf=queues.b={}" \
		--conf=exec.testexec.allow-guests=true &&
	flux queue start --all --quiet && load &&
	first=$(submit -q a -N1 $STANDBY -S killbot.requeue=2 --env=COLOUR=green --urgency=hold) &&
	flux update $first queue=b && flux job urgency $first 20 &&
	displace $first && second=$(successor $first) && starts $second &&
	test "$(flux job info $first J)" = "$(flux job info $second J)" &&
	test "$(flux jobs -no "{queue} {urgency}" $second)" = "b 20" &&
	flux job eventlog $second | grep "requeue-of" | grep "job=$(flux job id $first)" &&
	holds "$(time_of $second ".name == \"submit\"") >= $(time_of $first ".name == \"clean\"")"
'
test_expect_success 'at most N times, whatever is reloaded, and the last job is told' '
	load && displace $second && third=$(successor $second) &&
	load && displace $third && fate $third .cause | grep "killbot.requeue=2 is used up" &&
	test "$(flux jobs -a -n -q b | wc -l)" = 3
'
test_expect_success 'an expedite is not kept, but the urgency before it is' '
	afresh && victim=$(start -q a -N1 $STANDBY -S killbot.requeue=2 --urgency=expedite) &&
	displace $victim && second=$(successor $victim) && starts $second &&
	test "$(flux jobs -no "{urgency}" $second)" = 16 &&
	afresh && flux queue stop --quiet a &&
	victim=$(submit -q a -N1 $STANDBY -S killbot.requeue=1 --urgency=10) &&
	flux job urgency $victim expedite && flux queue start --quiet a &&
	displace $victim && second=$(successor $victim) &&
	starts $second && test "$(flux jobs -no "{urgency}" $second)" = 10
'
test_expect_success 'the job of a guest is not requeued unless the site allows it' '
	afresh && victim=$(submit_for 4321 -q a -N1 $STANDBY -S killbot.requeue=1) && displace $victim &&
	fate $victim .cause | grep requeue-guests
'
test_expect_success 'and never with the role of the owner, which an unsigned request would need' '
	load requeue-guests=true &&
	victim=$(submit_for 4321 -q a -N1 $STANDBY -S killbot.requeue=1) && displace $victim &&
	fate $victim .cause | grep "only instance owner"
'
test_expect_success 'a victim that becomes inactive between loads is requeued, once' '
	mkdir state && start_instance simple --conf=exec.kill-timeout=10m -Sstatedir=state && load &&
	victim=$(flux submit -N1 --job-name=slow $STANDBY -S killbot.requeue=3 \
		sh -c "trap \"\" TERM; touch ready; until test -e go; do sleep 0.1; done") &&
	wait_until test -e ready && preemptor=$(flux submit -N1 true) && is_preempted $victim &&
	unload && touch go && await $victim clean &&
	load && new=$(successor $victim) && await $new clean &&
	unload && flux kvs put killbot.state="{\"version\": 1, \"requeues\": [[$(flux job id $victim), 3]]}" &&
	load && flux killbot wait $victim && status_is ".\"owed-requeue-count\" == 0" &&
	test "$(flux jobs -a -n --name=slow | wc -l)" = 2
'
test_expect_success 'nor is it requeued again after a restart' '
	unload && flux kvs put killbot.state="{\"version\": 1, \"requeues\": [[$(flux job id $victim), 3]]}" &&
	start_instance simple -Sstatedir=state &&
	load && flux killbot wait $victim && status_is ".\"owed-requeue-count\" == 0" &&
	test "$(flux jobs -a -n --name=slow | wc -l)" = 2
'
test_expect_success 'a job that needs longer than kill-timeout to save loses nothing within its grace' '
	start_instance simple --test-size=2 --conf=exec.kill-timeout=1s && load grace=15s &&
	flux run "$EXAMPLES/count.sh" unused 40 >undisturbed &&
	victim=$(flux submit -N1 $STANDBY -S killbot.signal=USR1 -S killbot.requeue=1 --env=SAVE_SECONDS=2 \
		--unbuffered --output=task.out -o output.mode=append "$EXAMPLES/count.sh" task.state 40) &&
	wait_until test -s task.out && preemptor=$(flux submit -N2 true) &&
	new=$(successor $victim) && await $new finish -m status=0 && await $new clean &&
	await $victim finish -m status=256 && grep "^[0-9]* [0-9]*$" task.out >numbers && test_cmp undisturbed numbers
'
test_expect_success 'so does a batch job of two nodes that watches for the exception itself' '
	victim=$(flux batch -N2 $STANDBY -S killbot.requeue=1 --env=SAVE_SECONDS=2 \
		--output=batch.out -o output.mode=append "$SHARNESS_TEST_SRCDIR/scripts/watcher.sh" \
		"$EXAMPLES/count.sh" batch.state 40) &&
	wait_until grep -qs "^1 1$" batch.out && preemptor=$(flux submit -N2 true) &&
	new=$(successor $victim) && await $new finish -m status=0 && await $new clean &&
	is_warned $victim && ! await $victim finish -m status=0 && grep "^[0-9]* [0-9]*$" batch.out >numbers && test_cmp undisturbed numbers
'
finish
