#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot list'
. "$(dirname "$0")/setup.sh"

test_expect_success 'only running preemptible jobs are listed' '
	start_cluster simple 3 100 0 --conf=policy.jobspec.defaults.system.queue=a \
		--conf="queues={\"a\":{},\"b\":{}}" &&
	flux queue start --all --quiet && load &&
	standby=$(start -n3 --preemptible --job-name=sweep -B physics:x) &&
	later=$(start -n1 -q b --preemptible=30m) &&
	normal=$(start -n1) && held=$(submit -n1 --preemptible --urgency=hold) &&
	kb list && has_lines 3 out &&
	says "^JOBID +USER" "^$standby +$(id -un) +a +physics:x +[1-3] +3 +0 +[0-9.]+s +now +sweep$" \
		"^$later .* b +- +1 +1 +0 .* in [0-9.]+m +true$" &&
	omits $normal $held
'
test_expect_success 'they can be chosen by queue, user and time' '
	kb list -n -q b && says ^$later && has_lines 1 out &&
	kb list -n --now && says ^$standby && has_lines 1 out &&
	kb list -n -u $(id -un) && has_lines 2 out &&
	kb list -n -u $(id -u) && has_lines 2 out &&
	kb list -n -u 5001 && test_must_be_empty out
'
test_expect_success 'JSON has a version and names' '
	answers ".version == 1 and .jobs[0].job == $(dec $standby) and .jobs[0].name == \"sweep\"
		and .jobs[1].\"preemptible-after\" == 1800" list
'
test_expect_success 'list and plan read every page of a long answer' '
	start -n1 --cc=1-280 --preemptible >ids && echo $standby >>ids && echo $later >>ids &&
	flux killbot list -n | cut -d" " -f1 | sort >listed &&
	sort ids | test_cmp - listed &&
	answers "(.preemptible | length) == 282" plan
'
test_expect_success 'job ids are written as Flux writes them in this locale' '
	(
		unset FLUX_F58_FORCE_ASCII && LC_ALL=C.UTF-8 && export LC_ALL &&
		kb list -n -q b && says "^$(flux jobs -no {id} $later) " "^ƒ"
	)
'

finish
