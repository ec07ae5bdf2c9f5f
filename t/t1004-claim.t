#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Rules 6 and 7: scheduler order, lifts and holds'
. "$(dirname "$0")/setup.sh"

# pending_at PRIORITY COUNT: so many pending jobs have that priority.
pending_at() {
	test "$(flux jobs -n --filter=pending -o '{priority}' | grep -cx "$1")" = "$2"
}

for scheduler in simple backfill fluxion fluxion-easy; do
	test_expect_success "$(needs $scheduler)" "$scheduler: a standby backlog does not take the node" '
		start_cluster $scheduler 4 4 0 && load &&
		start -N1 $STANDBY --cc=1-4 && backlog=$(submit -N1 $STANDBY --cc=1-12) &&
		preemptor=$(submit -N1) && starts $preemptor && kills 1
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: many jobs are served, each on its own victim" '
		preemptors=$(submit -N1 --cc=1-3) && starts $preemptors && kills 4
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: a job passes a wide standby job with no victim" '
		afresh && start -N3 && wide=$(submit -N2 $STANDBY) &&
		preemptor=$(submit -N1 --time-limit=3h) && starts $preemptor && kills 0
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: nothing dies for a job behind one that it may not pass" '
		afresh && start -N3 && standby=$(start -N1 $STANDBY) &&
		head=$(submit -N4) && preemptor=$(submit -N1 --time-limit=3h) &&
		is_told $preemptor "behind a job" && untouched $standby
	'
	case $scheduler in backfill | fluxion-easy) ;; *) continue ;; esac
	test_expect_success "$(needs $scheduler)" "$scheduler: a job short enough to backfill is served" '
		short=$(submit -N1 --time-limit=5m) && is_preempted $standby && starts $short
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: short jobs do not take the node of a victim that exits first" '
		start_instance $scheduler --test-size=2 --conf=exec.kill-timeout=10m && load &&
		rm -f ready go &&
		quick=$(flux submit --wait-event=start -N1 -t1h $STANDBY sleep 600) &&
		slow=$(flux submit -N1 -t1h $STANDBY \
			sh -c "trap \"\" TERM; touch ready; until test -e go; do sleep 0.1; done") &&
		wait_until test -e ready &&
		backlog=$(flux submit -N1 -t1m $STANDBY sleep 50) &&
		preemptor=$(flux submit -N2 -t1h sleep 600) &&
		is_preempted $quick $slow && await $quick clean &&
		late=$(flux submit -N1 -t1m sleep 50) &&
		has_priority $backlog "== 0" && has_priority $late "== 0" &&
		touch go && starts $preemptor && is_pending $backlog $late && kills 2 &&
		has_priority $backlog "== 16" && has_priority $late "== 16"
	'
done

test_expect_success FLUXION 'fluxion-conservative: nothing dies for a job that would delay any other' '
	start_cluster fluxion-conservative 4 4 0 && load && start -N3 --requires=rank:1-3 &&
	standby=$(start -N1 $STANDBY --time-limit=3h) &&
	first=$(submit -N3 --requires=rank:1-3) && second=$(submit -N2 --requires=rank:0-1) &&
	preemptor=$(submit -N1 --requires=rank:0 --time-limit=9h) &&
	is_told $preemptor "behind a job" && untouched $standby
'
test_expect_success 'a lift keeps the order of normal jobs' '
	start_cluster simple 1 4 0 && load grace=1h &&
	victim=$(start -N1 $STANDBY) && backlog=$(submit -N1 $STANDBY --urgency=20) &&
	preemptor=$(submit -N1) && is_warned $victim && has_priority $preemptor "== 21" &&
	load grace=1h kill-after=0 && has_priority $preemptor "== 21" &&
	better=$(submit -N1 --urgency=17) &&
	has_priority $better "> 20" && has_priority $preemptor "< 21"
'
test_expect_success 'a lift survives the recomputing of priorities' '
	flux cancel $better && has_priority $preemptor "== 21" &&
	flux jobtap load alloc-bypass.so && has_priority $preemptor "== 21"
'
test_expect_success 'unloading undoes the lift' '
	unload && has_priority $preemptor "== 16"
'
test_expect_success 'unloading undoes holds' '
	start_cluster backfill 2 4 0 && load grace=1h &&
	victims=$(start -N1 $STANDBY --cc=1-2) && rival=$(submit -N1 $STANDBY) &&
	preemptor=$(submit -N2) && is_warned $victims && has_priority $rival "== 0" &&
	unload && has_priority $rival "== 16"
'
test_expect_success 'a job bound to other nodes is not held, unless its constraint is huge' '
	start_cluster backfill 3 4 0 && load grace=1h && start -N1 --requires=rank:2 &&
	victims=$(start -N1 $STANDBY --cc=1-2) && rival=$(submit -N1 $STANDBY) &&
	apart=$(submit -N1 $STANDBY --requires=rank:2) &&
	huge=$(submit -N1 $STANDBY --flags=novalidate --requires="host:fake[2-60000]") &&
	preemptor=$(submit -N2) && is_warned $victims &&
	has_priority $huge "== 0" && has_priority $apart "== 16" && unload
'
test_expect_success 'cancelling the waiting job undoes holds' '
	load grace=1h && has_priority $rival "== 0" &&
	flux cancel $preemptor && has_priority $rival "== 16"
'
test_expect_success 'a deep backlog is held whole, and given back whole' '
	start_cluster backfill 2 4 0 && load grace=1h &&
	victims=$(start -N1 $STANDBY --cc=1-2) && submit -N1 $STANDBY --cc=1-100 >/dev/null &&
	preemptor=$(submit -N2) && is_warned $victims && wait_until pending_at 0 100 &&
	flux cancel $preemptor && wait_until pending_at 16 100 && kills 0
'
finish
