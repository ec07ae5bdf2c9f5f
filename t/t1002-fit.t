#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Rules 4 and 8: only the cheapest set that lets the job start'
. "$(dirname "$0")/setup.sh"

test_expect_success 'idle nodes count, and the youngest job is the cheapest' '
	start_cluster simple 4 4 2 "$(properties "{\"big\": \"3\"}")" && load &&
	old=$(start -N1 $STANDBY --cc=1-2) && young=$(start -N1 $STANDBY) &&
	preemptor=$(submit -N2) &&
	is_preempted $young && starts $preemptor && untouched $old
'
test_expect_success 'nothing dies for a job that could not start' '
	hopeless=$(submit -N3) && is_told $hopeless "would not fit" && untouched $old
'
test_expect_success 'a slot must lie on one node' '
	afresh && start -N2 --requires=rank:2-3 &&
	start -n1 --requires=rank:0 && useful=$(start -n1 --requires=rank:0 $STANDBY --cc=1-3) &&
	start -n2 --requires=rank:1 && useless=$(start -n1 --requires=rank:1 $STANDBY --cc=1-2) &&
	preemptor=$(submit -n1 -c3) &&
	is_preempted $useful && starts $preemptor && untouched $useless
'
test_expect_success 'only a job with a GPU is worth ending for a GPU' '
	afresh && start -N3 --requires=rank:1-3 && start -n1 -g1 &&
	gpu=$(start -n1 -g1 $STANDBY) && cpu=$(start -n1 $STANDBY) &&
	preemptor=$(submit -n1 -g1) &&
	is_preempted $gpu && starts $preemptor && untouched $cpu
'
test_expect_success 'an exclusive request needs empty nodes, and pays for a wide job once' '
	afresh && start -n1 --requires=rank:0 &&
	beside=$(start -n3 --requires=rank:0 $STANDBY) &&
	whole=$(start -N1 --requires=rank:1 $STANDBY) &&
	wide=$(start -N2 -n2 --requires=rank:2-3 $STANDBY) &&
	preemptor=$(submit -N2) &&
	is_preempted $wide && starts $preemptor && untouched $beside $whole
'
for requires in big host:fake3 "not rank:0-2"; do
	test_expect_success "only the node that matches --requires=$requires is cleared" '
		afresh && there=$(start -N1 --requires=big $STANDBY) &&
		elsewhere=$(start -N1 $STANDBY --cc=1-3) &&
		preemptor=$(submit -N1 --flags=novalidate --requires="$requires") &&
		is_preempted $there && starts $preemptor && untouched $elsewhere
	'
done
test_expect_success 'the minimum of a count range starts the job' '
	afresh && start -N2 && old=$(start -N1 $STANDBY) && young=$(start -N1 $STANDBY) &&
	submit --dry-run -N1 | jq ".resources[0].count = {\"min\": 1, \"max\": 4}" >spec &&
	preemptor=$(flux job submit --flags=novalidate spec) &&
	is_preempted $young && starts $preemptor && untouched $old
'
test_expect_success 'a request that R cannot express ends nothing, and is told why' '
	submit --dry-run -n1 |
		jq ".resources[0].with += [{\"type\": \"memory\", \"count\": 4}]" >spec &&
	preemptor=$(flux job submit --flags=novalidate spec) &&
	is_told $preemptor "which R does not show" && untouched $old && flux cancel $preemptor
'
test_expect_success 'a constraint past the limits is left unmodelled, and told why' '
	flux queue stop &&
	submit --dry-run -n1 |
		jq ".attributes.system.constraints = {\"ranks\": [\"0-4000000000\"]}" >spec &&
	preemptor=$(flux job submit --flags=novalidate spec) && await $preemptor priority &&
	verdict $preemptor ".reason.cause | contains(\"an id above 1048575\")" &&
	flux cancel $preemptor && flux queue start
'
test_expect_success 'so is JSON that is too long or too deep to be read' '
	flux queue stop &&
	for constraints in "{properties: [\"x\" * 300000]}" "reduce range(70) as \$_ ({}; {not: [.]})"; do
		submit --dry-run -n1 | jq ".attributes.system.constraints = ($constraints)" >spec &&
		preemptor=$(flux job submit --flags=novalidate spec) && await $preemptor priority &&
		verdict $preemptor ".reason.cause | contains(\"over 262144 bytes, or nested deeper\")" &&
		flux cancel $preemptor || return
	done &&
	flux queue start
'
test_expect_success 'a job that bypassed the scheduler frees nothing, loaded early or late' '
	afresh && flux jobtap load alloc-bypass.so && firm=$(start -N4) &&
	bypass=$(start -n1 $STANDBY -S alloc-bypass.R="$(flux R encode -r0 -c0-3 -g0-1)") &&
	preemptor=$(submit -N1) && is_told $preemptor "would not fit" && flux cancel $preemptor &&
	load && preemptor=$(submit -N1) && is_told $preemptor "would not fit" && untouched $bypass
'
test_expect_success 'a drained node is not worth clearing until it is undrained' '
	start_instance simple --test-size=2 && load &&
	start -N1 --requires=rank:0 && victim=$(start -N1 $STANDBY) &&
	flux resource drain 1 && preemptor=$(submit -N1) &&
	is_told $preemptor "would not fit" && untouched $victim &&
	flux resource undrain 1 && is_preempted $victim && starts $preemptor
'
test_expect_success 'a request that is nearly the last one is read as its own' '
	afresh && for options in -n1 -n1 -n2 "-n2 -g1" -n2 "-n2 --requires=rank:0" \
		"-n2 --requires=rank:1" "-n2 --requires=rank:1,2" -n1; do
		submit --urgency=hold $options || return 1
	done &&
	satisfies "[.jobs[].facts] | sort_by(.id) | map(.request) as \$all | \$all
		| map(. as \$one | \$all | index([\$one])) == [0, 0, 2, 3, 2, 5, 6, 7, 0]" \
		rpc job-manager.killbot.jobs
'
test_expect_success FLUXION 'under a node-exclusive policy each job needs a whole node' '
	start_cluster fluxion 3 4 0 --conf=sched-fluxion-resource.match-policy=lonodex && load &&
	old=$(start -n1 $STANDBY) && young=$(start -n1 $STANDBY --cc=1-2) &&
	preemptors=$(submit -n1 --cc=1-2) &&
	is_preempted $young && starts $preemptors && untouched $old
'
finish
