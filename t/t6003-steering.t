#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Steering the jobs of guests, with flux-accounting'
. "$(dirname "$0")/multiuser.sh"

AS_BATCH_USER="as ann" AS_URGENT_USER="as bob"

# Accounting counts so many of ann's jobs as active, and so many as running.
is_counted() {
	wait_until satisfies "[.mf_priority_map[] | select(.userid == $(id -u ann)).banks[0]][0] |
		.cur_active_jobs == $1 and .cur_run_jobs == $2" flux jobtap query mf_priority.so
}

update_accounting() {
	as owner flux account-priority-update -p "$DB"
}

test_expect_success FLUXION 'a steered job of a guest runs, and accounting counts it once' '
	start_site fluxion 4 4 "--conf=queues.urgent={}" "--conf=queues.batch={}" &&
	flux account add-queue urgent && flux account add-queue batch &&
	member ann lab --queues=batch && member bob lab --queues=urgent && load_accounting &&
	load $TIERS requeue-guests=true && block && job=$(batch -N2 -S preemptible-after=4h --requeue) &&
	was_steered $job && starts $job && is_counted 1 1
'
test_expect_success FLUXION 'its requeue has no constraint' '
	flux cancel $second &&
	flux killbot preempt --force $job && again=$(successor $job) && starts $again && has_constraints $again null &&
	is_counted 1 1 && flux cancel $again && is_counted 0 0
'
test_expect_success FLUXION 'a reload of flux-accounting forgets the updates, as the manual says' '
	afresh && flux jobtap remove mf_priority.so && load_accounting &&
	satisfies "all(.mf_priority_map[].banks[]; .cur_sched_jobs == 0)" flux jobtap query mf_priority.so
'
test_expect_success FLUXION 'a job is held and not steered if its queue limits pending jobs' '
	flux account edit-queue batch --max-sched-jobs=1 && update_accounting && afresh $TIERS && block &&
	job=$(batch -N1) && status_is ".\"withheld-cores\" == 4" && was_never_steered $job &&
	flux cancel $second && starts $job && next=$(batch -N1) && starts $next &&
	flux account edit-queue batch --max-sched-jobs=-1
'
test_expect_success FLUXION 'or if its association does' '
	flux account edit-user ann --max-sched-jobs=1 && update_accounting && afresh $TIERS && block &&
	job=$(batch -N1) && status_is ".\"withheld-cores\" == 4" && was_never_steered $job &&
	flux cancel $second && starts $job && next=$(batch -N1) && starts $next &&
	flux account edit-user ann --max-sched-jobs=-1 && update_accounting
'
test_expect_success FLUXION 'Fluxion can be given a job that the plugin cannot see' '
	afresh && hide_nodes
'
for end in true "flux killbot pause" unload; do
	test_expect_success FLUXION "a job that does not start is restored, and runs in the end ($end)" '
		afresh $TIERS && flux killbot resume && block && job=$(batch -N1) &&
		was_steered $job && $end && is_restored $job && flux cancel $second && starts $job &&
		has_constraints $job {} && is_counted 1 1 && flux cancel $job && is_counted 0 0
	'
done
finish
