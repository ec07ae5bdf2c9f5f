#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Rules 1 to 3: class, promise and pressure'
. "$(dirname "$0")/setup.sh"

test_expect_success 'a victim is told which job it made room for' '
	start_cluster simple 1 4 0 && load kill-repeat=0.5 &&
	victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1) &&
	is_preempted $victim && starts $preemptor &&
	flux jobs -no "{exception.type} {exception.note}" $victim >note &&
	grep "^preempt preempted to make room for job $preemptor$" note
'
test_expect_success 'a job that is not preemptible is spared, and flux jobs gives the reason' '
	second=$(submit -N1) && is_told $second "would not fit" && untouched $preemptor &&
	wait_until eval "flux jobs -no {user.killbot} $second | grep -q \"would not fit\""
'
test_expect_success 'the reason is taken down when the job starts' '
	flux cancel $preemptor && starts $second &&
	wait_until eval "test -z \"\$(flux jobs -no {user.killbot} $second)\""
'
test_expect_success 'a job displaces a smaller class, but not its own' '
	afresh && standby=$(start -N1 $STANDBY) &&
	first=$(submit -N1 -S preemptible-after=0.1) &&
	is_preempted $standby && starts $first &&
	equal=$(submit -N1 -S preemptible-after=0.1) &&
	is_told $equal "would not fit" && untouched $first
'
test_expect_success 'a standby job exerts no pressure' '
	afresh && running=$(start -N1 $STANDBY) && other=$(submit -N1 $STANDBY) &&
	await $other priority &&
	verdict $other ".reason.kind == \"standby\"" &&
	query ".\"kill-active\" | not" && untouched $running
'
test_expect_success 'a promise is kept to the end, through a reload' '
	afresh && promised=$(start -N1 -S preemptible-after=5s) && preemptor=$(submit -N1) &&
	load && is_preempted $promised && starts $preemptor &&
	holds "$(time_of $promised ".name == \"exception\"") - $(time_of $promised ".name == \"start\"") >= 5"
'
test_expect_success 'a job is told that it waits for a promise' '
	afresh && promised=$(start -N1 -S preemptible-after=1h) && preemptor=$(submit -N1) &&
	is_told $preemptor "not yet preemptible" && untouched $promised
'
test_expect_success 'a running job may not raise its preemptible-after' '
	test_must_fail flux update $promised preemptible-after=2h 2>err &&
	grep "can be lowered from 1h, but not raised" err &&
	test_must_fail flux update $promised preemptible-after=soon 2>err &&
	grep "not a duration" err
'
test_expect_success 'it may lower it, and is then preempted' '
	flux update $promised preemptible-after=0 && is_preempted $promised && starts $preemptor
'
test_expect_success 'a pending job may raise it, and then exerts pressure' '
	afresh && victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1 $STANDBY) &&
	flux update $preemptor preemptible-after=inf && is_preempted $victim && starts $preemptor
'
test_expect_success 'nothing dies before kill-after' '
	afresh kill-after=2 && victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1) &&
	is_preempted $victim &&
	holds "$(time_of $victim ".name == \"exception\"") - $(time_of $preemptor ".name == \"priority\"") >= 2"
'
test_expect_success 'a held job exerts no pressure until it is released' '
	afresh && victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1 --urgency=hold) &&
	flux job urgency $preemptor default && is_preempted $victim && starts $preemptor &&
	holds "$(time_of $victim ".name == \"exception\"") > $(time_of $preemptor ".name == \"urgency\"")"
'
test_expect_success 'nor does a job whose queue is stopped, until it is started' '
	afresh && victim=$(start -N1 $STANDBY) && flux queue stop && preemptor=$(submit -N1) &&
	is_told $preemptor "queue is stopped" && untouched $victim &&
	flux queue start && is_preempted $victim && starts $preemptor
'
test_expect_success 'nothing dies while there is no scheduler, and the log says so' '
	afresh && victim=$(start -N1 $STANDBY) &&
	flux module remove sched-simple && preemptor=$(submit -N1) &&
	wait_until logged "preempting nothing for now: scheduler: none is loaded" &&
	untouched $victim &&
	flux module load sched-simple && is_preempted $victim && starts $preemptor
'
finish
