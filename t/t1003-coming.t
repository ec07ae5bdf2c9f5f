#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Rule 5: what is on its way back counts, for a time'
. "$(dirname "$0")/setup.sh"

# Scripts that end when we say so.
cat >blocker <<-'EOT'
	#!/bin/sh
	rank=$(flux getattr rank)
	until test -e "$1/go.all" || test -e "$1/go.$rank" || ! test -d "$1"; do sleep 0.2; done
EOT
chmod +x blocker
BLOCKER="[\"$PWD/blocker\", \"$PWD\"]"

test_expect_success 'no second job dies while a victim is in its epilog' '
	start_cluster simple 3 4 0 "--conf=job-manager.epilog.command=$BLOCKER" &&
	flux jobtap load perilog.so && load kill-repeat=0.1 &&
	old=$(start -N1 $STANDBY --cc=1-2) && young=$(start -N1 $STANDBY) &&
	preemptor=$(submit -N1) && is_preempted $young && await $young epilog-start &&
	hopeless=$(submit -N3) && is_told $hopeless "would not fit" &&
	untouched $old && flux cancel $hopeless
'
test_expect_success 'nor after a reload' '
	load && wait_until verdict $preemptor ".plan.step == \"freeing\" and .plan.victims == 0" &&
	untouched $old
'
test_expect_success 'what is coming counts for one job only' '
	second=$(submit -N1) && wait_until kills 1 &&
	touch go.all && starts $preemptor $second && kills 1
'
test_expect_success 'a plan whose nodes never return is remade, max-plans times' '
	afresh plan-timeout=1 max-plans=2 && rm go.all &&
	victims=$(start -N1 $STANDBY --cc=1-3) && preemptor=$(submit -N1) &&
	is_told $preemptor "in vain" && kills 2 &&
	logged "the plan for $preemptor timed out" &&
	touch go.all && starts $preemptor && kills 2
'
test_expect_success 'nodes in housekeeping count as coming, rank by rank' '
	stop_instance && rm go.all &&
	start_instance simple --test-size=3 "--conf=job-manager.housekeeping.command=$BLOCKER" \
		--conf=job-manager.housekeeping.release-after=0s && load kill-repeat=0.2 &&
	old=$(flux submit --wait-event=start -N1 --requires=rank:0 $STANDBY sleep 600) &&
	wide=$(flux submit --wait-event=start -N2 $STANDBY sleep 600) &&
	first=$(flux submit -N1 --requires=rank:1-2 sleep 600) &&
	is_preempted $wide && await $wide clean &&
	second=$(flux submit -N1 sleep 600) &&
	wait_until verdict $second ".plan.victims == 0" &&
	touch go.1 && starts $first &&
	rpc job-manager.killbot.cluster | jq -e "[.survey.housekeeping[].shares[].rank] == [2]" &&
	wait_until verdict $second ".plan.victims == 0" && untouched $old
'
test_expect_success 'a node stuck in housekeeping stops counting at plan-timeout' '
	load plan-timeout=1 && is_preempted $old && touch go.all && starts $second
'
test_expect_success 'with patience, a time limit makes the room, and no standby job takes it' '
	start_cluster simple 2 4 0 && load patience=1m &&
	standby=$(start -N1 $STANDBY) && backlog=$(submit -N2 $STANDBY --urgency=hold) &&
	ending=$(start -N1 --time-limit=5s) && flux job urgency $backlog 20 &&
	preemptor=$(submit -N1) && starts $preemptor && untouched $standby && kills 0
'
test_expect_success 'patience runs out if the time limit is extended' '
	afresh patience=1m &&
	standby=$(start -N1 $STANDBY) && ending=$(start -N1 --time-limit=50s) &&
	preemptor=$(submit -N1) && wait_until verdict $preemptor ".plan.step == \"patient\"" &&
	flux update $ending duration=1h && is_preempted $standby && starts $preemptor
'
finish
