#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot why'
. "$(dirname "$0")/setup.sh"

_why_says() {
	kb why "$1" && shift && says "$@"
}

# explains JOB PATTERN...: waits until the answer matches.
explains() {
	wait_until _why_says "$@"
}

test_expect_success 'a running job: whether and from when it can be preempted' '
	start_cluster simple 3 4 0 && load kill-after=1h &&
	standby=$(start -N1 --preemptible) &&
	promised=$(start -N1 --preemptible=30m) &&
	normal=$(start -N1) &&
	explains $standby "^$standby is running, and has been preemptible since 2" &&
	explains $promised "becomes preemptible in (29.*|30)m \(2" &&
	explains $normal "is not preemptible"
'
test_expect_success 'every form of job id is read' '
	kb why $normal && mv out expected &&
	for form in dec hex dothex words f58 emoji; do
		kb why "$(flux job id --to=$form $normal)" && test_cmp expected out || return
	done
'
test_expect_success 'a waiting job: why, and when that will change' '
	preemptor=$(submit -N2) &&
	explains $preemptor "has not yet waited for kill-after. It will have in " &&
	load && explains $preemptor "not yet preemptible. Room can be made in 2?[0-9.]+m" &&
	behind=$(submit -N1) &&
	explains $behind "behind a job that it may not pass. That job is $preemptor \(user " &&
	flux cancel $behind $preemptor && await $preemptor clean &&
	huge=$(submit -N3) &&
	explains $huge "would not fit even if.* open to preemption for it, in (1.9|2)h" &&
	flux cancel $huge &&
	held=$(submit -N1 --urgency=hold) && explains $held "it is held"
'
test_expect_success 'a job that was cancelled was not preempted' '
	explains $preemptor "^$preemptor ended at .*, and was not preempted"
'
test_expect_success 'nor was one whose owner raised a preempt exception' '
	flux job raise --type=preempt $normal && await $normal clean &&
	explains $normal "was not preempted" && normal=$(start -N1)
'
test_expect_success 'a warning names the job and the deadline' '
	load grace=1h && flux cancel $promised && await $promised clean && start -N1 &&
	preemptor=$(submit -N1) && is_warned $standby &&
	explains $standby "has been warned: it will be ended in .* to make room for $preemptor" &&
	explains $preemptor "waits out the grace of 1 job, which ends in "
'
test_expect_success 'a reprieve is remembered' '
	flux cancel $preemptor &&
	explains $standby "is running" "It was warned at .* for $preemptor, and that was taken back at "
'
test_expect_success 'a preempted job: who displaced it' '
	load && preemptor=$(submit -N1) && await $standby clean &&
	explains $standby "^$standby was preempted at .*, to make room for $preemptor \(user $(id -un)\)" &&
	answers ".version == 1 and .verdict == \"gone\" and .job == $(dec $standby)
		and (.events | map(.what)) == [\"warned\", \"unaware\", \"reprieved\", \"preempted\"]" why $standby
'
test_expect_success 'a requeued job and its successor point to each other' '
	starts $preemptor && flux cancel $preemptor &&
	first=$(start -N1 --preemptible -S killbot.requeue=1) &&
	preemptor=$(submit -N1) &&
	explains $first "It was requeued as f" &&
	second=$(sed -n "s/It was requeued as \(.*\)\./\1/p" out) &&
	explains $second "It replaces $first, which was preempted, and is requeue number 1" &&
	answers ".fate == {requeue: \"done\", job: $(dec $second)}" why $first
'
test_expect_success 'a requeue that fails is reported on the old job' '
	flux cancel $preemptor && starts $second && submit -N1 &&
	explains $second "It could not be requeued: .*used up"
'

finish
