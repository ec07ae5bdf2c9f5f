#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot report'
. "$(dirname "$0")/setup.sh"

# on RANK BANK [OPTION...]: starts a job of two cores.
on() {
	_rank=$1 _bank=$2 && shift 2
	start -n2 --requires="rank:$_rank" --bank="$_bank" "$@"
}

test_expect_success 'an idle instance has nothing to report' '
	start_cluster simple 5 4 0 --conf=exec.testexec.allow-guests=true \
		--conf=policy.jobspec.defaults.system.queue=batch \
		--conf="queues={\"batch\":{},\"debug\":{}}" &&
	flux queue start --all --quiet && load &&
	kb report && says "Nothing is on record" "No job is active"
'
test_expect_success 'kills are summed by user, bank, facility and queue' '
	victim=$(submit_for 5001 -N5 --preemptible -B physics:a -q debug) && starts $victim &&
	preemptor=$(start -N5 -B biology:b) && on_record ".verdict == \"useful\"" &&
	kb report &&
	says "^1 decision: 1 started the waiting job, after " "^1 kill \(0 futile" \
		"^5001 +1 +0 " "^physics:a +1 +0 " "^physics +1 +0 " "^debug +1 +0 " \
		"^biology +0 +0 +0 +0 +1 " &&
	lost=$(flux killbot log --json | jq "select(.victim).victim.\"lost-seconds\" * 20 / 3600") &&
	answers ".version == 1 and $lost > 0
		and (.history.by.bank.\"physics:a\".\"lost-core-hours\" - $lost | fabs) < 1e-9" report
'
test_expect_success 'a kill for a job that then leaves is futile' '
	afresh grace=1h &&
	early=$(start -N2 --preemptible -B physics:b) && late=$(start -N3 --preemptible) &&
	preemptor=$(submit -N5) && is_warned $early $late &&
	flux cancel $early && await $early clean && flux cancel $preemptor &&
	on_record ".outcome == \"left\"" && on_record ".jobs == [$(dec $early)]" &&
	kb report && says "^2 kills \(1 futile" "^1 reprieve" "^physics +2 +1 " "^physics:b +1 +1 "
'
test_expect_success '--by and --since narrow the sums' '
	kb report --by=facility,queue && says "^FACILITY +KILLED" "^QUEUE +KILLED" && omits ^USER &&
	kb report --since=0 && says "Nothing is on record"
'
test_expect_success 'it leads with what standby jobs got done, and agrees with lost' '
	afresh && unload && flux kvs unlink -R killbot && load && RUN=--setattr=exec.test.run_duration=0.5s &&
	saver=$(start -N1 $STANDBY -B lab) && quitter=$(start -N1 $STANDBY -B lab) && promised=$(start -N1 --preemptible=0.1) &&
	finisher=$(submit -N2 $STANDBY $RUN -B lab) && await $finisher clean && submit -N1 $RUN --wait &&
	kb checkpoint $saver && flux cancel $quitter && kb preempt $saver $promised && await $saver clean && await $promised clean &&
	kb report && sed -n 2p out | grep "^Standby jobs got .* done, and lost " &&
	says "1 finished, 1 were preempted, and 1 failed" "^In all, 2 preempted jobs lost" &&
	finished=$(jq -n "8 * ($(time_of $finisher ".name == \"finish\"") - $(time_of $finisher ".name == \"start\""))") &&
	saved=$(jq -n "4 * ($(time_of $saver ".context.what == \"checkpoint\"") - $(time_of $saver ".name == \"start\""))") &&
	flux killbot lost --json --by=bank >lost && flux killbot report --json >report && flux killbot status --json >status &&
	jq -se "def near(\$it; \$by): . - \$it | fabs < \$by; .[0].rows as \$lost | .[2].counters as \$counters | .[1].history
		| (\$lost | map(.\"lost-core-seconds\") | add / 3600) as \$hours
		| (.total.\"lost-core-hours\" | near(\$hours; 1e-9)) and (\$counters.\"lost-core-hours\" | near(\$hours; 1e-9))
		and (.by.bank.lab.standby | (.\"done-core-seconds\" | . > 0.6 * ($finished + $saved) and . < $finished + $saved + 1)
			and (.\"lost-core-seconds\" | near(\$lost[1].\"lost-core-seconds\"; 0.5)))" lost report status
'
test_expect_success 'a removal of the plugin loses none of that' '
	submit -N1 $STANDBY $RUN --wait && load && answers ".history.total.standby.finished == 2" report
'
test_expect_success 'each facility is analysed in each queue' '
	afresh && flux killbot pause &&
	on 0 physics:a && on 0 physics:b && on 1 physics:a && on 1 physics:a --preemptible=1h &&
	on 2 physics:a && on 2 biology:c && on 3 physics:b --preemptible &&
	on 4 physics:a -q debug && on 4 physics:b -q debug &&
	await $(submit -N1 -B physics:c) priority &&
	kb report &&
	says "^Facilities now in queue batch" \
		"^physics +1 +6 +2 +1 +4 +3 +1 +0.25 +moderate +physics:a,physics:b,physics:c$" \
		"^biology +0 +1 +0 +0 +1 +1 +0 +0.00 +low +biology:c$" \
		"^Shared by physics:a, physics:b: fake0$" \
		"^physics +0 +2 +0 +0 +1 +0 +1 +1.00 +high " "^Shared by physics:a, physics:b: fake4$"
'
test_expect_success 'then the banks are summed across queues' '
	says "^physics:a +0 +5 +1 +0 +4 +3$" "^physics:b +0 +3 +1 +1 +3 +2$" "^physics:c +1 +0 " &&
	answers ".now.facilities[1] | .queue == \"batch\" and .fragmentation == 0.25
		and .shared[0].ranks == \"0\"" report
'

finish
