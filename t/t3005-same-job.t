#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='A requeued job is the same job'
. "$(dirname "$0")/setup.sh"

# moved FROM TO [OPTION...]: a job that runs in another queue than it was submitted to.
moved() {
	_from=$1 _to=$2 && shift 2
	_moved=$(submit -q "$_from" -N1 "$STANDBY" --requeue --urgency=hold "$@") && flux update "$_moved" queue="$_to" &&
		flux job urgency "$_moved" 16 >&2 && starts "$_moved" && echo "$_moved"
}

link() {
	submit -q a -n1 --job-name=chain --dependency=singleton "$STANDBY" --requeue
}

test_expect_success 'it keeps its place before later jobs, standby or not, also through a reload' '
	start_cluster simple 1 4 0 "--conf=queues.a={}" "--conf=queues.b={}" && flux queue start --all --quiet &&
	for promise in 0 0.01; do
		afresh && victim=$(start -q a -N1 --preemptible=$promise --requeue) &&
		later=$(submit -q a -N1 --preemptible=$promise) && preemptor=$(submit -q a -N1 --urgency=20) && starts $preemptor &&
		second=$(successor $victim) && await $second priority && load && flux cancel $preemptor &&
		starts $second && is_pending $later || return 1
	done
'
test_expect_success 'a job that only claims to be requeued gains nothing' '
	job=$(submit -q a -N1 -S killbot-restart.count=1) && await $job priority -m priority=16
'
test_expect_success 'it keeps its turn in a singleton chain, through a reload and the cancel of the next link' '
	afresh && one=$(link) && two=$(link) && three=$(link) && four=$(link) && starts $one &&
	flux queue disable -m closed a && wait_until flux killbot preempt $one && is_owed $one closed &&
	load && flux cancel $two && await $two clean && load && flux queue enable a &&
	again=$(evict $(successor $one)) && starts $again && is_pending $three $four &&
	flux killbot cancel $one && starts $three && is_pending $four && flux cancel $three && starts $four
'
test_expect_success 'a link that is submitted while the requeue is owed waits too' '
	flux queue disable -m closed a && wait_until flux killbot preempt $four && is_owed $four closed &&
	five=$(submit -q b -n1 --job-name=chain --dependency=singleton) && flux queue enable a &&
	starts $(successor $four) && is_pending $five && flux killbot cancel $four && starts $five
'
test_expect_success 'it keeps the memos of its user' '
	afresh && first=$(start -q a -N1 $STANDBY --requeue) && flux job memo $first sample=B12 stage.n=1 &&
	flux job memo $first stage.of=3 && third=$(evict $(evict $first)) && starts $third &&
	test "$(flux jobs -no "{user.sample} {user.stage.n}/{user.stage.of}" $third)" = "B12 1/3"
'
test_expect_success 'it waits for the queue that it ran in, and not for the one that it has left' '
	afresh && first=$(moved a b) && flux queue disable -m retired a && flux queue disable -m closed b &&
	wait_until flux killbot preempt $first && is_owed $first "to b is disabled: closed" && flux queue enable b &&
	third=$(evict $(successor $first)) && starts $third &&
	satisfies ".attributes.system | [.queue, .duration] == [\"b\", 7200]" flux job info $third jobspec &&
	flux queue enable a
'
test_expect_success 'it comes back in its first queue if the other is gone' '
	afresh && first=$(moved a b) && flux config get | jq "del(.queues.b)" | flux config load &&
	second=$(evict $first) && starts $second && test "$(flux jobs -no "{queue}" $second)" = a &&
	kb why $second && says "without its update of queue"
'
test_expect_success 'a waitable job does not come back, however it asked to' '
	afresh && job=$(submit --dry-run -q a -N1 $STANDBY --requeue | flux job submit --flags=waitable) && starts $job &&
	wait_until flux killbot preempt $job && fate $job .cause | grep waitable
'
finish
