#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Grace: warnings, signals, deadlines and reprieves'
. "$(dirname "$0")/setup.sh"

WARNED='.name == "exception" and .context.severity == 7'
ENDED='.name == "exception" and .context.severity == 0'

# listener FILE [OPTION...]: a real job that notes its signals in FILE, and ignores them.
listener() {
	file=$1 && shift
	flux submit -n1 "$@" sh -c "
		for s in USR1 USR2 TERM; do trap \"echo \$s >>$file\" \$s; done
		: >$file; while :; do sleep 0.1; done" &&
		wait_until test -e "$file"
}

test_expect_success 'victims are warned together, and ended at the deadline' '
	start_cluster simple 6 4 0 && load grace=2 &&
	first=$(start -N3 $STANDBY) && second=$(start -N3 $STANDBY) && preemptor=$(submit -N6) &&
	is_preempted $first $second && starts $preemptor &&
	flux job eventlog $first | grep "will be preempted in .* for job $preemptor (deadline=[0-9]*)" &&
	deadline=$(flux job eventlog -f json $first | jq "select(.context.what == \"warned\").context.deadline") &&
	events $second "any(.context.deadline == $deadline)" &&
	holds "$(time_of $first "$ENDED") >= $deadline and $(time_of $second "$ENDED") >= $deadline" &&
	holds "$deadline - $(time_of $preemptor ".name == \"priority\"") >= 2"
'
test_expect_success 'the graces for many waiting jobs run side by side' '
	afresh grace=1h && victims=$(start -N1 $STANDBY --cc=1-6) &&
	preemptors=$(submit -N1 --cc=1-4 && submit -N2) && is_warned $victims && kills 0
'
test_expect_success 'victims are reprieved when the waiting jobs leave' '
	flux cancel $preemptors &&
	for job in $victims; do await $job exception -m type=preempt-reprieve || return 1; done &&
	kills 0
'
test_expect_success 'and when the waiting job starts elsewhere' '
	afresh grace=1h && firm=$(start -N5) && victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1) &&
	is_warned $victim && flux cancel $firm && starts $preemptor &&
	await $victim exception -m type=preempt-reprieve && kills 0
'
test_expect_success 'many waiting jobs start after one grace, not one each' '
	afresh grace=3 && victims=$(start -N1 $STANDBY --cc=1-6) && flux queue stop &&
	preemptors=$(submit -N1 --cc=1-2 && submit -N2 && submit -n4 && submit -n1 -c3) &&
	flux queue start && starts $preemptors && kills 6 &&
	for job in $victims; do flux job eventlog -f json $job; done | jq -se "
		map(select($WARNED).timestamp) as \$warned | (\$warned | length) == 6
		and (\$warned | max) < (map(select($ENDED).timestamp) | min)"
'
test_expect_success 'a reload neither shortens a grace nor repeats a warning' '
	afresh grace=6 && victim=$(start -N6 $STANDBY) && preemptor=$(submit -N1) &&
	is_warned $victim && load grace=0 && is_preempted $victim && starts $preemptor &&
	events $victim "map(select($WARNED)) | length == 1" &&
	holds "$(time_of $victim "$ENDED") - $(time_of $preemptor ".name == \"priority\"") >= 6"
'
test_expect_success 'a warning may overlap the promise, but the end may not' '
	afresh grace=1h && victim=$(start -N6 -S preemptible-after=2h) && preemptor=$(submit -N1) &&
	is_told $preemptor "not yet preemptible" && untouched $victim &&
	afresh grace=1h && victim=$(start -N6 -S preemptible-after=30m) && preemptor=$(submit -N1) &&
	is_warned $victim &&
	afresh grace=2 && victim=$(start -N6 -S preemptible-after=4) && preemptor=$(submit -N1) &&
	is_preempted $victim &&
	holds "$(time_of $victim "$ENDED") - $(time_of $victim ".name == \"start\"") >= 4"
'
test_expect_success 'a job may ask for less grace' '
	afresh grace=1h && victim=$(start -N6 $STANDBY -S killbot.grace=0.5s) &&
	preemptor=$(submit -N1) && is_preempted $victim && events $victim "any($WARNED)"
'
test_expect_success 'but not for more' '
	afresh grace=0.5 && victim=$(start -N6 $STANDBY -S killbot.grace=1h) &&
	preemptor=$(submit -N1) && is_preempted $victim
'
for bad in signal=KILL signal=LOUD grace=soon requeue=-1 requeue=many colour=red; do
	test_expect_success "killbot.$bad is refused by name" '
		test_must_fail submit -S killbot.$bad 2>err && grep "killbot.${bad%=*}" err
	'
done
test_expect_success 'each job gets the signal that it chose, and one that chose none gets none' '
	start_instance simple --test-size=3 --conf=exec.kill-timeout=0.5s && load grace=4 &&
	own=$(listener own -N1 -x $STANDBY -S killbot.signal=USR2) &&
	shell=$(listener shell -N1 -x $STANDBY -t1h --signal=USR1@60) &&
	none=$(listener none -N1 -x $STANDBY) &&
	preemptor=$(flux submit -N3 true) && await $preemptor clean &&
	test "$(head -n1 own)" = USR2 && test "$(head -n1 shell)" = USR1 && ! grep USR none
'
test_expect_success 'victims that ignore every signal were still ended' '
	is_preempted $own $shell $none && await $own finish &&
	events $own "any(.name == \"finish\" and .context.status % 256 + (.context.status / 256 | floor) % 128 == 9)"
'
test_expect_success 'a victim that exits 0 in its grace frees its nodes at once, and is on record' '
	afresh grace=1h &&
	victim=$(flux submit -N3 $STANDBY -S killbot.signal=USR1 \
		sh -c "trap \"exit 0\" USR1; touch up.\$FLUX_TASK_RANK; while :; do sleep 0.1; done") &&
	wait_until test -e up.0 -a -e up.1 -a -e up.2 &&
	preemptor=$(flux submit -N1 true) && await $preemptor clean && await $victim finish -m status=0 &&
	events $victim "any(.context.what == \"preempted\" and .context.early)" && kills 1 &&
	events $victim "all(.context.what != \"finished\")" &&
	wait_until eval "flux kvs get killbot.log.0 | grep -q \"\\\"early\\\":true\""
'
finish
