#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot plan'
. "$(dirname "$0")/setup.sh"

test_expect_success 'with no job waiting, nothing would be preempted' '
	start_cluster simple 6 4 0 "$(properties "{\"big\": \"0-3\", \"small\": \"4-5\"}")" \
		--conf=policy.jobspec.defaults.system.queue=batch \
		--conf="queues.batch.requires=[\"big\"]" --conf="queues.debug.requires=[\"small\"]" &&
	flux queue start --all --quiet &&
	load kill-after=1h &&
	narrow=$(start -N1 --requires=rank:0 --preemptible -B physics:a --job-name=narrow) &&
	promised=$(start -N1 --requires=rank:1 --preemptible=1h -B physics:a) &&
	wide=$(start -N2 --preemptible -B biology:b) &&
	kb plan && says "^Nothing would be preempted"
'
test_expect_success 'a request is costed on the nodes of the default queue' '
	kb plan -N3 && says "^2 jobs would be preempted for the request" \
		"^request +- +batch +- +2 +12 +0 +[0-9.]+ +($narrow,$wide|$wide,$narrow)$"
'
test_expect_success 'a request that fits, or never could, costs nothing' '
	kb plan -N1 -q debug && says "^Nothing would" "there is room for it" &&
	kb plan -N3 -q debug && says "^Nothing would" "would not fit even if"
'
test_expect_success 'a request honours promises, constraints and its own class' '
	kb plan -N4 && says "not yet preemptible. Room can be made in " &&
	answers "[.decisions[].victims[].job] == [$(dec $wide)] and .decisions[0].waiter == null" \
		plan -n2 -c2 --requires=rank:2 &&
	kb plan -N1 --preemptible && says "it is a standby job"
'
test_expect_success 'a bad request or setting is refused by its cause' '
	refuses "bad request: .*nowhere" plan -N1 -q nowhere &&
	refuses "bad request: .*node" plan -N0 &&
	refuses "bad request: .*not a duration" plan -N1 --preemptible=soon &&
	refuses "order: \"size\" is not" plan --set order=size &&
	refuses "KEY=VALUE" plan --set order
'
test_expect_success 'a job counts only once it has waited for kill-after' '
	preemptor=$(submit -N2 -B chemistry:c) && stuck=$(submit -N4) && await $stuck priority &&
	kb plan && says "^Nothing would" "No job would be ended for 2 waiting jobs" &&
	kb plan --set kill-after=0 && says "^1 job would be preempted for 1 waiting job"
'
test_expect_success 'a request takes the place of the queue' '
	answers ".kills == 2 and (.waiting | length) == 1" plan -N3
'
test_expect_success 'the summary says who dies for whom, and has no detail' '
	flux killbot pause && load &&
	kb plan && says "^$preemptor .* chemistry:c +1 +8 .* $wide$" "paused" && omits "$narrow" Nodes
'
test_expect_success '-v adds tables by bank, and a node map' '
	kb plan -v &&
	says "^Bank biology:b: 1 of 1 preemptible job killed" "^$wide +killed .* fake\[2-3\] " \
		"^Bank physics:a: 0 of 2 " "^$narrow +spared .* fake0 +narrow$" \
		"^ +0  ooXX\.\.$" "^X  2 with a victim: fake\[2-3\]$" &&
	omits Reasoning
'
test_expect_success '-vv adds the reasoning' '
	kb plan -vv &&
	says "^$wide .* makes room for $preemptor" "^$narrow .* no plan needs it" \
		"^$promised .* preemptible in " "^$preemptor asks for 2 whole nodes in queue batch" \
		"^  Ending $wide frees 8 cores on 2 nodes" "^$stuck asks for 4 whole nodes" \
		"^  It waits, and nothing is preempted for it: "
'
test_expect_success 'JSON has it all' '
	answers ".version == 1 and .paused and .decisions[0].waiter.job == $(dec $preemptor)
		and (.preemptible | map(select(.killed).job)) == [$(dec $wide)]
		and .ranks == {killed: \"2-3\", spared: \"0-1\", idle: \"4-5\"}" plan
'
test_expect_success 'none of this touched a job or the log' '
	untouched $narrow $promised $wide && is_pending $preemptor &&
	kb log --json && test_must_be_empty out
'
test_expect_success 'the plugin then does what the plan said' '
	flux killbot resume && is_preempted $wide && starts $preemptor && untouched $narrow $promised
'
test_expect_success 'a drained node is neither used nor cleared' '
	start_instance simple --test-size=2 && load &&
	start -N1 --requires=rank:1 --preemptible && flux resource drain 1 &&
	kb plan -v -N2 && says "would not fit even if" "^ +0  \.!$"
'
test_expect_success FLUXION 'under Fluxion too, and with GPUs' '
	start_cluster fluxion 2 4 2 && load && flux killbot pause &&
	cpu=$(start -n1 --preemptible) &&
	gpu=$(start -N2 -n2 -g2 --preemptible) &&
	preemptor=$(submit -n1 -g1) && await $preemptor priority &&
	answers "[.decisions[].victims[].job] == [$(dec $gpu)]" plan &&
	answers "[.decisions[].victims[].job] == [$(dec $gpu)]" plan -n1 -g2 &&
	flux killbot resume && is_preempted $gpu && starts $preemptor && untouched $cpu
'

finish
