#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='preempt, clear, protect, unprotect and lost'
. "$(dirname "$0")/setup.sh"

# on RANK [OPTION...]: a job that runs there.
on() {
	_rank=$1 && shift
	start -N1 --requires=rank:"$_rank" "$@"
}

is_warned_again() {
	wait_until events "$1" 'map(select(.context.severity == 7).context.note) | length == 2 and (.[1] | test("in (1h|60m|59)"))'
}

test_expect_success 'preempt warns, ends and requeues, and is recorded with who did it' '
	mkdir state && start_cluster simple 4 4 0 -Sstatedir=state && load grace=1 &&
	victim=$(on 0 $STANDBY --requeue -S bank="=1+1") && wait_until kb preempt --dry-run $victim &&
	says "would end" && untouched $victim && kb preempt $victim && says "^$victim +ends in" &&
	is_warned $victim && is_preempted $victim && successor $victim &&
	kb log && says " order +$victim .*by $(id -un)" " eviction +$victim " &&
	kb why $victim && says "on the order of $(id -un)" && answers ".counters | [.kills, .evictions] == [0, 1]" status
'
test_expect_success 'lost exports that by job, user and bank, with names kept as text' '
	answers ".rows | length == 1 and .[0].job == $(dec $victim) and .[0].\"lost-seconds\" >= 1
		and .[0].\"lost-core-seconds\" == 4 * .[0].\"lost-seconds\"" lost &&
	kb lost --csv && says "^jobid,time,queue,user,uid,bank,jobs,lost-seconds" "^$victim,.*,.=1\+1,1," &&
	kb lost --by=user && says "^$(id -un) +$(id -u) +=1\+1 +1 " && answers ".rows[0] | .bank and (.user | not)" lost --by=bank
'
test_expect_success 'only --force breaks a promise, and nothing ends a job that made none' '
	afresh && firm=$(on 0) && promised=$(on 1 -S preemptible-after=1h) && pending=$(submit -N4 $STANDBY) &&
	! kb preempt $firm $promised $pending &&
	says "^$firm +spared: it is not preemptible" "^$promised +spared: it is not preemptible until" "^$pending +spared: it is not running" &&
	untouched $firm $promised && ! kb preempt --force $firm $promised && is_preempted $promised && untouched $firm
'
test_expect_success 'a job is not called spared while an earlier order stands' '
	afresh && promised=$(on 1 -S preemptible-after=1h) && kb clear fake1 --by=90m && says "^$promised .* ends " &&
	! kb preempt $promised && says "^$promised +ends .* on an earlier order, and no sooner: it is not preemptible until"
'
test_expect_success 'clear ends the preemptible jobs on its hosts, and lists the others' '
	afresh && firm=$(on 0) && there=$(on 1 $STANDBY) && elsewhere=$(on 2 $STANDBY) &&
	wait_until answers ".jobs | length == 2" list --now &&
	kb clear --dry-run "fake[0-1]" && says "would end" && untouched $there &&
	kb clear "fake[0-1]" && says "^$firm .*not preemptible" "^1 job will still be there" "drain fake.0-1." &&
	is_preempted $there && untouched $firm $elsewhere &&
	refuses "no host \"fake9\"" clear fake9 && refuses "is past" clear fake0 --by=2020-01-01T00:00
'
test_expect_success 'with --by it acts as late as it can, through a reload, and leaves a job that expires' '
	afresh grace=1 && victim=$(on 0 $STANDBY) && brief=$(on 1 $STANDBY --time-limit=2s) && asked=$(date +%s) &&
	kb clear "fake[0-1]" --by=10s && says "^$brief .*time limit" && answers ".orders == 1" status &&
	load grace=1 && is_preempted $victim &&
	holds "$(time_of $victim ".context.severity == 7") >= $asked + 4" &&
	events $brief "all(.context.type != \"preempt\")"
'
test_expect_success 'protect takes back an order and a warning, and lasts through a reload' '
	afresh grace=1h && victim=$(start -N4 $STANDBY) && wait_until kb preempt $victim && is_warned $victim &&
	kb protect $victim && is_reprieved $victim && load && preemptor=$(submit -N1) &&
	wait_until verdict $preemptor ".verdict == \"waits\"" && kb why $victim && says "protected it for as long" &&
	kb list && says protected && ! kb preempt $victim && says "it is protected" &&
	events $victim "all(.context.severity != 0)"
'
test_expect_success 'unprotect ends it, and so does its time' '
	kb unprotect $victim && is_preempted $victim && kb log && says " protect " " unprotect " &&
	afresh && victim=$(start -N4 $STANDBY) && kb protect $victim 2s && submit -N1 && is_preempted $victim &&
	holds "$(time_of $victim ".context.severity == 0") >= $(time_of $victim ".context.what == \"protected\"") + 1.9"
'
test_expect_success 'the protection of a pending job lasts through a restart' '
	afresh && job=$(submit -N4 $STANDBY --urgency=hold) && kb protect $job &&
	start_cluster simple 4 4 0 -Sstatedir=state && load && flux queue start --quiet &&
	flux job urgency $job 16 && starts $job && ! kb preempt $job && says "it is protected"
'
test_expect_success 'a pause suspends an order and says so, through a reload, and takes no new one' '
	afresh grace=1h && victim=$(on 0 $STANDBY) && other=$(on 1 $STANDBY) && wait_until kb preempt $victim &&
	is_warned $victim && kb pause && says "^1 job will be preempted .* once you resume" && is_reprieved $victim &&
	refuses "is paused" preempt $other && refuses "is paused" clear 2 && kb preempt --dry-run $other &&
	load grace=1h && kb why $victim && says "once preemption is on again" && kb status && says "order, once preemption is on" &&
	events $victim "all(.context.severity != 0)" && kb resume && says "^1 job will be" && is_warned_again $victim && untouched $other
'
test_expect_success 'so does a dry run' '
	afresh grace=1h && victim=$(on 0 $STANDBY) && wait_until kb preempt $victim && is_warned $victim &&
	load dry-run=true && is_reprieved $victim && refuses "dry run" preempt $victim &&
	answers ".orders == 1" status && events $victim "all(.context.severity != 0)" && load grace=1h && is_warned_again $victim
'
test_expect_success '--cancel withdraws orders, for good' '
	afresh grace=1h && first=$(on 0 $STANDBY) && second=$(on 1 $STANDBY) && wait_until kb preempt $first $second &&
	is_warned $first $second && kb preempt --cancel $first && says "^1 order withdrawn" && is_reprieved $first &&
	kb clear --cancel 0-1 && says "^1 order withdrawn" && is_reprieved $second && load && answers ".orders == 0" status
'
test_expect_success 'clear takes ranks and a reason, and with --strict fails if a job will remain' '
	afresh grace=1 && job=$(on 0) && victim=$(on 1 $STANDBY) && wait_until answers ".jobs | length == 1" list --now &&
	refuses "no rank 9" clear 1,9 && refuses "one line" clear 1 --reason="$(printf "a\\nb")" &&
	kb clear 1 --strict --dry-run && test_must_fail flux killbot clear 0-1 --strict --reason="new %s disks" 2>err &&
	grep "1 job will still be there" err && is_preempted $victim && untouched $job &&
	events $victim "map(select(.context.note // \"\" | endswith(\"is: new %s disks\"))) | length == 2" &&
	kb why $victim && says "reason given is: new %s disks" && kb log && says " order +$victim .*: new %s disks"
'
test_expect_success 'a request with an unknown key or a negative duration is refused' '
	victim=$(on 1 $STANDBY) && id=$(dec $victim) &&
	! rpc job-manager.killbot.preempt "{\"ids\": [$id], \"dry_run\": true}" 2>err && grep "unknown field .dry_run" err &&
	! rpc job-manager.killbot.protect "{\"id\": $id, \"protect\": true, \"durations\": 1}" &&
	! rpc job-manager.killbot.protect "{\"id\": $id, \"protect\": true, \"duration\": -1}" 2>err && grep negative err &&
	! rpc job-manager.killbot.pause "{\"paused\": true, \"for\": 5}" &&
	answers "[.orders, .protected, .paused] == [0, 0, false]" status && untouched $victim
'
test_expect_success 'a guest may do none of it' '
	for order in "preempt $job" "clear fake0" "protect $job" "unprotect $job"; do
		(FLUX_HANDLE_USERID=4321 FLUX_HANDLE_ROLEMASK=0x2 && export FLUX_HANDLE_USERID FLUX_HANDLE_ROLEMASK &&
			refuses "only the instance owner" $order) || return
	done
'
finish
