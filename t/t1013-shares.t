#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Shares, and the defaults and caps of queues through loads and updates'
. "$(dirname "$0")/setup.sh"

SHARES="queues.a.share=50 queues.b.share=50"
CAP=queues.a.max-preemptible-after=60

# class_is JOB SECONDS: waits until its jobspec says so.
class_is() {
	wait_until satisfies ".attributes.system.\"preemptible-after\" == $2" flux job info "$1" jobspec
}

# update JOB KEY VALUE: a request, in JSON.
update() {
	echo "{\"id\": $(dec "$1"), \"updates\": {\"attributes.system.$2\": $3}}"
}

at_once() {
	flux python "$SHARNESS_TEST_SRCDIR/scripts/at_once.py" "$@"
}

# It fails if Flux happens to take the requests in turn, and is then tried again.
move_and_raise() {
	job=$(submit -q b -N1 --urgency=hold "$STANDBY") &&
		at_once job-manager.update "$(update "$job" queue '"a"')" job-manager.update "$(update "$job" preemptible-after 9999)"
}

for scheduler in fluxion-easy simple; do
	test_expect_success "$(needs $scheduler)" "$scheduler: an entitled job passes a backlog, and takes back only what is borrowed" '
		start_cluster $scheduler 4 4 0 "--conf=queues.a={}" "--conf=queues.b={}" --conf=exec.testexec.allow-guests=true &&
		flux queue start --all --quiet && load $SHARES &&
		own=$(start -q a -N2 $STANDBY) && borrowed=$(start -q a -N2 $STANDBY) &&
		backlog=$(submit -q a -N1 --urgency=20 --cc=1-40) && entitled=$(submit -q b -N2) &&
		is_preempted $borrowed && starts $entitled && untouched $own && kills 1
	'
done
test_expect_success 'why tells the victim that it borrowed, and a waiting job that it is over its share' '
	kb why $borrowed && says "borrowed resources, beyond the share of queue \"a\"" &&
	events $borrowed "any(.context.note // \"\" | test(\"borrowed\"))" && kb why $own && says "within the share of queue" &&
	first=$(echo "$backlog" | head -1) && is_told $first "over its share" && kb why $first && says "over the share of queue \"a\""
'
test_expect_success 'status, the metrics, list and plan know the shares' '
	afresh $SHARES && own=$(start -q a -N1 $STANDBY) && borrowed=$(start -q a -N3 $STANDBY) &&
	kb status && says "^queue +a +50% +8 +16 +12 +0$" "^queue +b +50% +8 +0 +0 +0$" "any user may use queue \"b\" and its share" &&
	kb status --prometheus && says "share_borrowed_cores\{kind=\"queue\",name=\"a\"\} 12" "share_used_cores\{.*\"b\"\} 0" &&
	kb list && says "^$own .* within " "^$borrowed .* borrowed " &&
	wait_until answers ".kills == 1" plan -N2 -q b && answers ".kills == 0" plan -N3 -q b &&
	kb plan -N1 -q b -vv && says "^$borrowed +killed .*gives back what it has borrowed" && untouched $own $borrowed
'
test_expect_success 'the older job is still the one within the share after a reload' '
	load $SHARES && starts $(submit -q b -N1) && is_preempted $borrowed && untouched $own
'
test_expect_success 'too much in shares, a share for standby and an empty name are refused' '
	! load queues.a.share=60 banks.x.share=41 2>err && grep "add up to 101%" err &&
	! load queues.a.share=1 queues.a.tier=-1 2>err && grep "standby tier" err &&
	! load queues..tier=1 2>err && grep "name is empty" err
'
test_expect_success 'a load gives waiting jobs their default and cap, and names the running ones that lack them' '
	afresh && unload && safe=$(start -q a -N4) && plain=$(submit -q a -N1) && sly=$(submit -q a -N1 -S preemptible-after=1d) &&
	bad=$(submit -q a -N1 -S killbot.grace=soon) && short=$(submit -q a -N1 -S preemptible-after=30) &&
	load $CAP queues.a.preemptible-after=10 && class_is $plain 10 && class_is $sly 60 && class_is $bad 10 && class_is $short 30 &&
	kb status && says "^1 running job started without the default or cap.*: $safe$" &&
	flux update $safe duration=3h && verdict $safe ".\"preemptible-from\" == null" &&
	flux cancel $safe && starts $plain $sly $bad $short && answers ".jobs | length == 4" list &&
	wait_until answers ".exempt == []" status
'
test_expect_success 'so does a change of the configuration, and a requeue is lowered to the cap' '
	afresh && victim=$(start -q a -N4 -S preemptible-after=1h --requeue) && waiting=$(submit -q a -N4 --urgency=hold) &&
	flux config get >plain.json && jq ".\"job-manager\".killbot.queues.a.\"max-preemptible-after\" = 60" plain.json | flux config load &&
	class_is $waiting 60 && wait_until answers ".exempt == [$(dec $victim)]" status &&
	wait_until kb preempt --force $victim && class_is $(successor $victim) 60 && flux config load <plain.json
'
test_expect_success 'a move and a longer promise that are sent at once do not get past the cap' '
	afresh $CAP && wait_until move_and_raise &&
	satisfies ".attributes.system.queue == \"a\"" flux job info $job jobspec && class_is $job 60
'
test_expect_success 'in private mode a victim learns nothing of the job of another user, and stays warned through a reload' '
	flux config get | jq ".access.\"private-mode\" = true" | flux config load && afresh grace=1h $SHARES &&
	victim=$(submit_for 5001 -q a -N4 $STANDBY) && starts $victim && secret=$(submit_for 5002 -q b -N1) && is_warned $victim &&
	load grace=1h $SHARES && wait_until verdict $secret ".verdict == \"planned\"" &&
	{ flux job eventlog $victim && for form in "why $victim" "why --json $victim" "list --json" "status --json"; do
		as_guest 5001 flux killbot $form || return
	done; } >out && says "another user.s job" && omits $secret $(dec $secret) "\"borrowed\": *16" &&
	events $victim "map(select(.name == \"exception\")) | length == 1" &&
	flux job raise --severity=0 --type=exec $victim && starts $secret && as_guest 5001 flux killbot why $victim >out &&
	says "preempted .* for another user.s job" && flux job eventlog $victim >out && omits $secret $(dec $secret)
'
test_expect_success FLUXION 'a queue that sleeps through the kills is woken for the entitled job, not the one behind it' '
	start_cluster fluxion 60 4 0 "--conf=queues.a={}" "--conf=queues.b={}" && flux queue start --all --quiet &&
	load $SHARES grace=1 && submit -q a -N1 $STANDBY --cc=1-60 --wait-event=start >/dev/null &&
	entitled=$(submit -q b -N30) && behind=$(submit -q b -N30) && starts $entitled && is_pending $behind &&
	events $entitled "map(.context.priority // empty) | min == 16"
'
test_expect_success FLUXION 'a move that Flux makes after the job has started is undone' '
	start_cluster fluxion 4 4 0 "--conf=queues.a={}" "--conf=queues.b={}" && flux queue start --all --quiet &&
	load $CAP queues.a.tier=-1 && job=$(submit -q a -N1 --urgency=hold) && class_is $job 60 &&
	at_once job-manager.update "$(update $job queue \"b\")" job-manager.urgency "{\"id\": $(dec $job), \"urgency\": 16}" &&
	events $job "(map(.name) | index(\"alloc\")) < (map(.context.\"attributes.system.queue\") | index(\"b\"))" &&
	wait_until satisfies ".attributes.system.queue == \"a\"" flux job info $job jobspec &&
	class_is $job 60 && verdict $job ".tier == -1"
'
finish
