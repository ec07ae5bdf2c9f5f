#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot checkpoint'
. "$(dirname "$0")/setup.sh"

# reported JOB: the job ran to its end, and has a checkpoint on record.
reported() {
	flux job status "$1" && events "$1" 'any(.context.what == "checkpoint")'
}

test_expect_success 'outside a job it needs a job id' '
	start_instance simple --test-size=1 && load &&
	refuses "not running in a job; give a JOBID" checkpoint
'
test_expect_success 'a task reports its own job' '
	reported $(flux submit --preemptible flux killbot checkpoint)
'
test_expect_success 'a batch script reports the batch job, in the parent instance' '
	reported $(flux batch -n1 --preemptible --wrap flux killbot checkpoint)
'
test_expect_success 'so does a task within the batch job' '
	reported $(flux batch -n1 --preemptible --wrap flux run flux killbot checkpoint)
'
test_expect_success 'with no plugin in any instance, it says so' '
	flux jobtap remove killbot.so &&
	job=$(flux batch -n1 --output=batch.out --wrap flux killbot checkpoint) &&
	test_must_fail flux job status $job && grep "the plugin is not loaded" batch.out
'
test_expect_success 'a checkpoint makes the older of two jobs the cheaper' '
	start_cluster simple 2 4 0 && load &&
	older=$(start -N1 --preemptible) && younger=$(start -N1 --preemptible) &&
	answers ".decisions[0].victims[0].job == $(dec $younger)" plan -N1 &&
	kb checkpoint $older && test_must_be_empty out &&
	answers ".decisions[0].victims[0].job == $(dec $older)" plan -N1 &&
	kb why $older && says "It last saved its state at 2"
'
test_expect_success 'a job that is not running is refused' '
	held=$(submit -N1 --urgency=hold) &&
	refuses "job $held is not running" checkpoint $held
'

finish
