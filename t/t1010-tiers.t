#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Tiers, the settings of a queue, and caps by user'
. "$(dirname "$0")/setup.sh"

TIERS="queues.low.tier=-1 queues.low.preemptible-after=0 queues.high.tier=1"

for scheduler in simple fluxion-easy; do
	test_expect_success "$(needs $scheduler)" "$scheduler: the higher tier gets the room, whatever the priorities" '
		start_cluster $scheduler 2 4 0 "--conf=queues.low={}" "--conf=queues.mid={}" "--conf=queues.high={}" \
			--conf=exec.testexec.allow-guests=true &&
		flux queue start --all --quiet && load $TIERS &&
		firm=$(start -q mid -N1) && victim=$(start -q mid -N1 $STANDBY) && flux killbot pause &&
		peer=$(submit -q low -N1 -S preemptible-after=1h --urgency=20) && urgent=$(submit -q high -N1 -S preemptible-after=1m) &&
		flux killbot resume && is_preempted $victim && starts $urgent && is_pending $peer && untouched $firm
	'
done
test_expect_success 'status, list, why and plan know the tiers' '
	answers ".queues.high.tier == 1" status && kb status && says "LATER +TIER$" &&
	kb list && says "TIER" "^$urgent .* high +- +1 " && kb why $urgent && says "Its tier is 1" &&
	afresh $TIERS && victim=$(start -q low -N2) &&
	wait_until answers ".kills == 1" plan -N1 -q mid && answers ".kills == 0" plan -N1 -q low --preemptible=1h &&
	kb plan -N1 -q high -vv && says "at tier 1"
'
test_expect_success 'a queue gives its victims a grace and a requeue, and its waiting jobs a delay' '
	afresh $TIERS kill-after=1h queues.high.kill-after=0 queues.low.grace=1 queues.low.requeue=1 &&
	victim=$(start -q low -N2) && slow=$(submit -q mid -N1) && verdict $slow ".reason.kind == \"too-soon\"" &&
	urgent=$(submit -q high -N2) && is_warned $victim && successor $victim && starts $urgent
'
test_expect_success 'a job that has been preempted max-preemptions times is chosen last' '
	afresh max-preemptions=1 && old=$(start -q mid -N1 $STANDBY) && first=$(start -q mid -N1 $STANDBY --requeue) &&
	worn=$(evict $first) && starts $worn && load max-preemptions=1 &&
	wait_until answers ".jobs | length == 2" list --now &&
	starts $(submit -q mid -N1) && is_preempted $old && untouched $worn &&
	starts $(submit -q mid -N1) && is_preempted $worn
'
test_expect_success 'kills count against a user though the job is cancelled, and through a reload' '
	afresh max-kills-per-user=1 && victims=$(start -q mid -N1 $STANDBY --cc=1-2) &&
	first=$(submit_for 4321 -q mid -N1) && starts $first && flux cancel $first && await $first clean &&
	start -q mid -N1 $STANDBY && load max-kills-per-user=1 &&
	second=$(submit_for 4321 -q mid -N1) && is_told $second "cap on kills for one user" && kills 0
'
test_expect_success 'status, why and the metrics name the cap, and other users are still served' '
	kb status && says "cap max-kills-per-user keeps 1 job waiting in queue mid" &&
	kb status --prometheus && says "capped_jobs\{queue=\"mid\",cap=\"max-kills-per-user\"\} 1" &&
	kb why $second && says "The cap eases" && starts $(submit_for 5555 -q mid -N1) && is_pending $second
'
test_expect_success 'an unknown queue, a bank with no accounting and a load by hand are named' '
	afresh queues.typo.tier=1 banks.lab.tier=1 && wait_until answers ".notices | length == 3" status &&
	kb status && says "queue \"typo\", which does not exist" "bank \"lab\" does not count without" "not survive a restart" &&
	logged "queue \"typo\"" && logged "bank \"lab\"" && logged "not survive a restart" &&
	job=$(start -q mid -N1 -S bank=lab) && verdict $job ".tier == null"
'
test_expect_success 'a guest is told that there are plans for others' '
	afresh grace=1h && victim=$(start -q mid -N2 $STANDBY) && submit -q mid -N1 && is_warned $victim &&
	as_guest 4321 flux killbot status >out && says "for your jobs" "Room is being made for 1 job of other users"
'
test_expect_success 'a dry run reports the work that would be lost and the waiting that would be saved' '
	afresh dry-run=true && victim=$(start -q mid -N2 $STANDBY) && waiter=$(submit -q mid -N1) &&
	on_record ".\"dry-run\" and .id.waiter == $(dec $waiter)" && flux cancel $victim && starts $waiter &&
	wait_until answers ".history | .\"dry-run\".\"saved-wait-seconds\" > 0 and .total.\"dry-run-core-hours\" > 0" report &&
	kb report && says "would have lost .* saved 1 job at least"
'
finish
