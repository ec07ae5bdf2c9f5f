#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='No needless hold, and steering'
. "$(dirname "$0")/setup.sh"

site() {
	_site=$1 && shift
	start_cluster "$_site" 4 4 0 "--conf=queues.urgent={}" "--conf=queues.batch={}" "$@" &&
		flux queue start --all --quiet
}

for scheduler in simple fluxion-easy; do
	test_expect_success "$(needs $scheduler)" "$scheduler: a job that fits elsewhere is steered off a claim" '
		site $scheduler && load $TIERS && block && job=$(batch -N2) && starts $job && was_steered $job &&
		satisfies ".execution.R_lite[0].rank == \"2-3\"" flux job info $job R &&
		flux cancel $first && starts $second && kills 0
	'
	test_expect_success "$(needs $scheduler)" "$scheduler: a job that is gone in time needs no steering" '
		afresh $TIERS && block && job=$(batch -N3 -t 1h) && starts $job && was_never_steered $job
	'
done
test_expect_success 'with steer=false it is held, and why, status and the metrics say what that costs' '
	afresh $TIERS steer=false && block && job=$(batch -N1) && status_is ".\"withheld-cores\" == 4" &&
	kb why $job && says "It could delay $second .*, which needs those nodes" &&
	kb status && says "4 cores idle because of holds" && kb status --prometheus && says "withheld_cores 4$" &&
	is_pending $job && was_never_steered $job && flux cancel $second && starts $job && status_is ".\"withheld-cores\" == 0"
'
test_expect_success FLUXION 'no job is steered onto nodes that a job with no time limit could fill' '
	site fluxion && load $TIERS && block && job=$(batch -N2 -t 0) && other=$(batch -N2) && starts $job &&
	has_priority $other "== 0" && flux cancel $first $second && starts $other
'
test_expect_success FLUXION 'with no time limits, a job behind a blocked one still preempts' '
	site fluxion-easy && load && endless() { flux submit "$MOCK" -q batch -t 0 "$@" true; } &&
	service=$(endless -N1) && victim=$(endless -N3 $STANDBY) && starts $service $victim &&
	head=$(endless -N4) && job=$(endless -N1) && is_preempted $victim && starts $job
'
test_expect_success 'a requeue leaves the constraint behind' '
	site simple && load $TIERS && block && job=$(batch -N2 -S preemptible-after=4h --requeue) &&
	was_steered $job && starts $job && flux cancel $second &&
	flux killbot preempt --force $job && again=$(successor $job) && starts $again &&
	has_constraints $again null
'
test_expect_success FLUXION 'a steered job that does not start gets its own constraints back' '
	site fluxion --conf=queues.batch2={} && load $TIERS && block && hide_nodes &&
	job=$(batch -N1 --requires=rank:1-3) && was_steered $job && is_restored $job &&
	has_constraints $job "{ranks: [\"1-3\"]}" && has_priority $job "== 0" && flux cancel $job
'
test_expect_success FLUXION 'and can then be moved to another queue' '
	job=$(batch -N1) && was_steered $job && is_restored $job && flux update $job queue=batch2 && flux cancel $job
'
for end in "flux killbot pause" unload; do
	test_expect_success FLUXION "so it does after $end" '
		afresh $TIERS && flux killbot resume && block && job=$(batch -N1) && was_steered $job && $end &&
		is_restored $job && starts $job && satisfies ".execution.R_lite[0].rank == \"1\"" flux job info $job R
	'
done
test_expect_success FLUXION 'and after a crash' '
	mkdir state && site fluxion -Sstatedir=state && load $TIERS && block && hide_nodes &&
	job=$(batch -N1) && was_steered $job && flux kvs put --sync synced=1 && crash_instance &&
	start_cluster fluxion 4 4 0 "--conf=queues.urgent={}" "--conf=queues.batch={}" -Sstatedir=state &&
	load $TIERS && is_restored $job && has_constraints $job {}
'
finish
