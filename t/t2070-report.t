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
