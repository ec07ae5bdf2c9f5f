#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot log'
. "$(dirname "$0")/setup.sh"

LOGS=$SHARNESS_TEST_SRCDIR/logs

# victims DRY-RUN: those of the decisions in the log.
victims() {
	flux killbot log --json |
		jq "select(.event == \"decision\" and .\"dry-run\" == $1) | .victims[].job" | sort -u
}

# preempt_one: leaves the ids in $victim and $preemptor, and the nodes as they were.
preempt_one() {
	victim=$(start -N4 --preemptible) && preemptor=$(start -N4) &&
		flux cancel "$preemptor" && await "$victim" clean
}

test_expect_success 'the log starts empty' '
	mkdir state && start_cluster simple 4 4 0 -Sstatedir="$PWD/state" && load dry-run=true &&
	kb log -n && test_must_be_empty out
'
test_expect_success 'a dry run records victims and touches none' '
	promised=$(start -N1 --preemptible=1h) &&
	one=$(start -N1 --preemptible -B physics:a) && two=$(start -N2 --preemptible) &&
	preemptor=$(submit -N3 -B biology:b) &&
	on_record ".\"dry-run\"" &&
	kb log && says " dry-run +$preemptor +- +$(id -un) +biology:b +2 victims" \
		" would-kill +$one +$preemptor .* physics:a .* of work on 4 cores of 1 node$" &&
	kb why $preemptor && says "This is a dry run; otherwise 2 jobs would be preempted" &&
	untouched $one $two $promised
'
test_expect_success 'a live run then kills those victims' '
	load && is_preempted $one $two && starts $preemptor && untouched $promised &&
	on_record ".outcome == \"started\"" &&
	victims true >rehearsed && victims false >killed &&
	has_lines 2 rehearsed && test_cmp rehearsed killed &&
	kb log && says " kill +$one +$preemptor " " kill +$two " " started +$preemptor .* after the decision"
'
test_expect_success 'a job id, a user, a bank or a period picks out part of the log' '
	kb log $one && says " kill +$one" && omits " kill +$two" " started " &&
	kb log -n $promised && test_must_be_empty out &&
	kb log --bank=physics:a && says " kill +$one " " would-kill +$one " && omits $two " started " &&
	kb log --user=$(id -un) -B biology:b && says " 2 victims" " kill +$one " " kill +$two " " started " &&
	kb log -n --user=5001 && test_must_be_empty out && refuses "no user .nobody-here." log -u nobody-here &&
	kb log --since=1h && says " started " &&
	kb log -n --since=0 && test_must_be_empty out
'
test_expect_success 'it can be read from within a job' '
	FLUX_KVS_NAMESPACE=$(flux job namespace $preemptor) kb log && says " started "
'
test_expect_success FAULTS 'a kill that fails is logged and counted, and another job is chosen' '
	afresh && flux killbot pause && load_debug &&
	other=$(start -N2 --preemptible) && immune=$(start -N2 --preemptible) && submit -N2 &&
	inject "{\"fail-kill\": $(dec $immune)}" && flux killbot resume &&
	is_preempted $other && on_record ".event == \"kill-failed\"" &&
	kb log && says " kill-failed +$immune .* injected$" &&
	answers ".counters.\"failed-kills\" == 1" status &&
	answers ".history.\"failed-kills\" == 1" report
'
test_expect_success 'the log survives a restart, and needs no plugin' '
	afresh && preempt_one && on_record ".id.waiter == $(dec $preemptor) and .verdict" &&
	flux killbot log --json >before && flux killbot pause &&
	start_cluster simple 4 4 0 -Sstatedir="$PWD/state" &&
	flux killbot log --json >after && test_cmp before after
'
test_expect_success 'a pause survives it too' '
	load log-size=4096 && answers .paused status && flux killbot resume
'
test_expect_success 'it keeps within log-size, by dropping the oldest' '
	for _ in 1 2 3 4 5 6 7 8; do preempt_one || return; done &&
	on_record ".id.waiter == $(dec $preemptor) and .outcome" &&
	flux killbot log --json >kept && holds "$(wc -c <kept) | . > 2048 and . <= 4096" &&
	jq -se "map(.time) | . == sort" kept &&
	kb log && says " kill +$victim " && omits $one
'
test_expect_success 'a decision with many victims is stored on several lines, and read as one' '
	start_cluster simple 1 300 0 && load && start -n1 $STANDBY --cc=1-300 >/dev/null &&
	preemptor=$(start -N1) && on_record ".outcome == \"started\"" &&
	flux killbot log --json >all &&
	jq -se "map(select(.event == \"decision\") | .victims | length) == [300]" all &&
	jq -se "map(select(.event == \"kill\")) | length == 300" all &&
	wait_until satisfies "map(select(.verdict == \"useful\").jobs | length) == [256, 44]" \
		as_list flux killbot log --json &&
	flux kvs get --raw killbot.log.0 | grep "\"event\":\"decision\"" >lines && has_lines 2 lines
'
test_expect_success 'lines that cannot be read are skipped, and counted' '
	flux jobtap remove killbot.so && flux killbot log --json >before &&
	printf "%s\n" "{torn" "$(jq -c ".version = 99" before | head -n1)" |
		flux kvs put --raw killbot.log.999=- &&
	flux killbot log --json >after 2>err && test_cmp before after &&
	grep "skipped 2 lines" err
'
test_expect_success 'a version 1 log is read whole' '
	flux kvs unlink -R killbot.log && load &&
	flux kvs put --raw killbot.log.0=- <"$LOGS/version-1.jsonl" &&
	flux killbot log --json >read 2>err && test_must_be_empty err &&
	jq -cS . "$LOGS/version-1.jsonl" >expected && jq -cS . read >actual && test_cmp expected actual &&
	kb log -n && has_lines 17 out && says " kill .* stopped during its grace$" " timed-out " &&
	answers ".history | .decisions == 2 and .started == 1 and .reprieves == 1 and .requeues == 1
		and .\"failed-kills\" == 1 and .\"failed-requeues\" == 1 and (.total | .killed == 2
		and .futile == 1 and .unknown == 1 and .caused == 2 and .\"lost-core-hours\" == 6)" report
'
test_expect_success 'a mended decision and a victim that passes to another are each counted once' '
	flux kvs put --raw killbot.log.0=- <"$LOGS/mended.jsonl" &&
	satisfies "map(select(.victims) | [.id.waiter, [.victims[].job]]) == [[1, [11, 12, 13]], [2, [12]]]" \
		as_list flux killbot log --json &&
	kb log && says " decision .* 3 victims" " decision .* 1 victim," " reprieve " &&
	answers ".history | .decisions == 2 and .started == 1 and .reprieves == 1
		and (.total | .killed == 2 and .futile == 1 and .unknown == 0 and .\"lost-core-hours\" == 4)
		and .by.bank.\"first:a\".caused == 1 and .by.bank.\"second:a\".caused == 1" report
'
test_expect_success 'a kill of version 3 has kept nothing' '
	jq -c ".version = 3" "$LOGS/mended.jsonl" | flux kvs put --raw killbot.log.0=- &&
	answers ".rows | length == 2 and all(.\"lost-seconds\" == 1800 and .\"kept-seconds\" == 0)" lost
'

finish
