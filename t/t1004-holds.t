#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Scheduler order, holds and the parked backlog'
. "$(dirname "$0")/setup.sh"

# pending_at PRIORITY COUNT: so many pending jobs have that priority.
pending_at() {
	test "$(flux jobs -n --filter=pending -o '{priority}' | grep -cx "$1")" = "$2"
}

for scheduler in simple backfill fluxion fluxion-easy; do
	test_expect_success "$(needs $scheduler)" "$scheduler: a standby backlog does not take the node" '
		start_cluster $scheduler 4 4 0 && load &&
		start -N1 $STANDBY --cc=1-4 && backlog=$(submit -N1 $STANDBY --cc=1-12) &&
		preemptor=$(submit -N1) && starts $preemptor && kills 1 &&
		is_parked $backlog && has_priority $preemptor "== 16"
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: many jobs are served, each on its own victim" '
		preemptors=$(submit -N1 --cc=1-3) && starts $preemptors && kills 4
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: parked jobs start in order, as there is room" '
		set -- $backlog && flux cancel $preemptor && starts $1 && shift && is_parked "$@" &&
		flux cancel $preemptors && starts $1 $2 $3 && shift 3 && is_parked "$@" && is_pending "$@"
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
		is_parked $backlog && has_priority $late "== 0" &&
		touch go && starts $preemptor && is_pending $backlog $late && kills 2 &&
		has_priority $late "== 16" && is_parked $backlog &&
		flux cancel $preemptor && starts $late $backlog
	'
done

test_expect_success FLUXION 'fluxion-conservative: nothing dies for a job that would delay any other' '
	start_cluster fluxion-conservative 4 4 0 && load && start -N3 --requires=rank:1-3 &&
	standby=$(start -N1 $STANDBY --time-limit=3h) &&
	first=$(submit -N3 --requires=rank:1-3) && second=$(submit -N2 --requires=rank:0-1) &&
	preemptor=$(submit -N1 --requires=rank:0 --time-limit=9h) &&
	is_told $preemptor "behind a job" && untouched $standby
'
test_expect_success 'the backlog is parked before kill-after' '
	start_cluster simple 1 4 0 && load grace=1h kill-after=1h &&
	victim=$(start -N1 $STANDBY) && backlog=$(submit -N1 $STANDBY --urgency=20) &&
	has_priority $backlog "== 20" && preemptor=$(submit -N1) && is_parked $backlog && untouched $victim
'
test_expect_success 'normal jobs keep their priorities, and a better one inherits the warning' '
	load grace=1h && is_warned $victim && is_parked $backlog &&
	load grace=1h && is_parked $backlog && better=$(submit -N1 --urgency=17) &&
	wait_until verdict $better ".verdict == \"planned\"" &&
	has_priority $better "== 17" && has_priority $preemptor "== 16" &&
	events $victim "map(.context.what // empty) == [\"warned\", \"unaware\"]"
'
test_expect_success 'a hold survives the recomputing of priorities' '
	flux cancel $better && wait_until verdict $preemptor ".verdict == \"planned\"" &&
	flux jobtap load alloc-bypass.so && is_parked $backlog
'
test_expect_success 'unloading gives a parked job its own priority' '
	unload && has_priority $backlog "== 20" && has_priority $preemptor "== 16"
'
test_expect_success 'so it does under backfill' '
	start_cluster backfill 2 4 0 && load grace=1h &&
	victims=$(start -N1 $STANDBY --cc=1-2) && rival=$(submit -N1 $STANDBY) &&
	preemptor=$(submit -N2) && is_warned $victims && is_parked $rival &&
	unload && has_priority $rival "== 16"
'
test_expect_success 'when the preemptor is cancelled, a job stays parked until there is room' '
	load grace=1h && is_parked $rival && flux cancel $preemptor && is_reprieved $victims &&
	status_is ".\"plan-count\" == 0" && is_parked $rival &&
	set -- $victims && flux cancel $1 && starts $rival && status_is ".held == 0"
'
test_expect_success 'past 32 standby jobs, the others are parked as they arrive' '
	afresh grace=1h &&
	victims=$(start -N1 $STANDBY --cc=1-2) && submit -N1 $STANDBY --cc=1-100 >/dev/null &&
	wait_until pending_at 0 68 && wait_until pending_at 16 32
'
test_expect_success 'a deep backlog is parked whole, and a pause gives it back whole' '
	preemptor=$(submit -N2) && is_warned $victims && wait_until pending_at 0 100 &&
	flux cancel $preemptor && is_reprieved $victims &&
	status_is ".\"plan-count\" == 0 and .parked == 100 and .held == 100" && pending_at 0 100 &&
	flux killbot pause && wait_until pending_at 16 100 && kills 0
'
test_expect_success 'a parked job starts during a plan, on a node that the preemptor cannot use' '
	start_cluster backfill 3 4 0 && load grace=1h && firm=$(start -N1 --requires=rank:2) &&
	victims=$(start -N1 $STANDBY --cc=1-2) && apart=$(submit -N1 $STANDBY --requires=rank:2 -t10m) &&
	preemptor=$(submit -N2 --requires=rank:0-1) && is_warned $victims && is_parked $apart &&
	flux cancel $firm && starts $apart && kills 0
'
test_expect_success FLUXION 'a job of another queue and other nodes is not parked, unless its constraint is huge' '
	start_cluster fluxion-easy 3 4 0 "--conf=queues.a={}" "--conf=queues.b={}" &&
	flux queue start --all --quiet && load grace=1h && start -q b -N1 --requires=rank:2 &&
	victims=$(start -q a -N1 $STANDBY --cc=1-2) &&
	apart=$(submit -q b -N1 $STANDBY --requires=rank:2) &&
	huge=$(submit -q b -N1 $STANDBY --requires="$(yes "rank:2 or" | head -n40 | xargs) rank:2") &&
	await $huge priority && preemptor=$(submit -q a -N2 --requires=rank:0-1) && is_warned $victims &&
	is_parked $huge && has_priority $apart "== 16" && status_is ".parked == 1"
'
finish
