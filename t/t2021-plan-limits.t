#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot plan and why, for jobs that flux-accounting holds back'
. "$(dirname "$0")/setup.sh"

test_expect_success 'without accounting, a job that has a bank and a dependency is left out' '
	start_cluster simple 4 4 0 && load && flux killbot pause &&
	later=$(submit -N1 -B physics --begin-time=+1h) && await $later dependency-add &&
	answers ".waiting == []" plan && flux cancel $later && flux killbot resume
'
test_expect_success ACCOUNTING 'standby jobs fill a limit of two running jobs' '
	flux account -p "$PWD/db" create-db && flux account-service -p "$PWD/db" -t 9>&- &&
	flux account add-bank root 1 && flux account add-bank --parent-bank=root physics 1 &&
	flux account add-user -u $(id -un) -i $(id -u) -B physics --max-running-jobs=2 &&
	flux jobtap load mf_priority.so && flux account-priority-update -p "$PWD/db" &&
	load kill-after=1h &&
	old=$(start -N2 -B physics --preemptible) && young=$(start -N1 -B physics --preemptible) &&
	preemptor=$(submit -N1 -B physics) && await $preemptor dependency-add
'
test_expect_success ACCOUNTING 'the job that it holds back must wait for kill-after' '
	kb why $preemptor && says "has not yet waited for kill-after" &&
	kb plan -vv && says "^Nothing would" "^$preemptor asks for" "has not yet waited for kill-after"
'
test_expect_success ACCOUNTING 'plan and report name the victim that lifts the limit' '
	flux killbot pause && load && kb why $preemptor && says "preemption is paused" &&
	kb plan -vv && says "^$young +killed .* makes room for $preemptor" "^$old +spared .* no plan needs" &&
	answers ".now.banks[0] | .bank == \"physics\" and .\"to-kill\" == 1" report &&
	untouched $old $young
'
test_expect_success ACCOUNTING 'but not while that job is held' '
	flux job urgency $preemptor hold && wait_until answers ".kills == 0" plan &&
	answers ".waiting[0].reason.kind == \"held\"" plan && flux job urgency $preemptor default
'
test_expect_success ACCOUNTING 'the plugin then does what the plan said' '
	flux killbot resume && is_preempted $young && starts $preemptor && untouched $old &&
	rpc accounting.shutdown_service
'

finish
