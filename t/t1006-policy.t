#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='overkill and onekill, and the settings that change who dies'
. "$(dirname "$0")/setup.sh"

test_expect_success 'overkill ends every eligible job in the queue under pressure' '
	start_cluster simple 5 4 0 "--conf=queues.a={}" "--conf=queues.b={}" \
		--conf=policy.jobspec.defaults.system.queue=a &&
	flux queue start --all --quiet && load handler=overkill &&
	victims=$(start -N1 $STANDBY --cc=1-3) && promised=$(start -N1 -S preemptible-after=1h) &&
	other=$(start -q b -N1 $STANDBY) && preemptor=$(submit -N1) &&
	is_preempted $victims && starts $preemptor && untouched $promised $other && kills 3
'
test_expect_success 'onekill ends one each period, until the job starts' '
	afresh handler=onekill kill-repeat=1 && start -N2 &&
	oldest=$(start -N1 $STANDBY) && second=$(start -N1 $STANDBY) && first=$(start -N1 $STANDBY) &&
	preemptor=$(submit -N2) && is_preempted $first $second && starts $preemptor && untouched $oldest &&
	holds "$(time_of $second ".name == \"exception\"") - $(time_of $first ".name == \"exception\"") > 0.9"
'
test_expect_success 'order=count prefers one old job to two young ones' '
	afresh order=count && start -N1 && wide=$(start -N2 $STANDBY) &&
	narrow=$(start -N1 $STANDBY --cc=1-2) && preemptor=$(submit -N2) &&
	is_preempted $wide && starts $preemptor && untouched $narrow
'
test_expect_success 'order=priority takes low priorities, then default repos' '
	afresh order=priority && start -N2 && low=$(start -N1 $STANDBY --urgency=3) &&
	default=$(start -N1 $STANDBY -S bank=f:default@c) && named=$(start -N1 $STANDBY -S bank=f:x@c) &&
	preemptor=$(submit -N2) && is_preempted $low $default && starts $preemptor && untouched $named
'
test_expect_success 'scope=bank clears nothing where the bank does not run' '
	afresh scope=bank && start -N3 --requires=rank:2-4 &&
	start -n2 --requires=rank:0 -S bank=f:one && beside=$(start -n2 --requires=rank:0 $STANDBY) &&
	elsewhere=$(start -N1 $STANDBY) && preemptor=$(submit -n2 -S bank=f:two) &&
	is_told $preemptor "outside its scope" && untouched $beside $elsewhere
'
test_expect_success 'scope=facility clears a node on which the facility runs' '
	load scope=facility && is_preempted $beside && starts $preemptor && untouched $elsewhere
'
test_expect_success 'max-kills refuses a whole plan, and counts over a reload' '
	afresh max-kills=3 && start -N1 $STANDBY --cc=1-5 &&
	first=$(submit -N2) && starts $first &&
	second=$(submit -N2) && is_told $second "cap on kills" && kills 2 && flux cancel $second &&
	load max-kills=3 && third=$(submit -N2) && is_told $third "cap on kills" && kills 0
'
test_expect_success 'kills stop counting after max-kills-period' '
	load max-kills=3 max-kills-period=1s && starts $third && kills 2
'
test_expect_success 'a checkpoint makes an old job the cheapest, also after a reload' '
	afresh && start -N3 && old=$(start -N1 $STANDBY) && young=$(start -N1 $STANDBY) &&
	rpc job-manager.killbot.checkpoint "{\"id\": $(flux job id $old)}" &&
	load && preemptor=$(submit -N1) && is_preempted $old && starts $preemptor && untouched $young
'
finish
