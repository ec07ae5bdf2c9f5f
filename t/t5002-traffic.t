#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only

# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Kills and priority changes in a busy centre, and behind a standby backlog

TRAFFIC_SEED chooses another run.'
. "$(dirname "$0")/setup.sh"

# bench SCRIPT [ARGUMENT...]: those that need an instance start their own.
bench() {
	_script=$SHARNESS_TEST_SRCDIR/bench/$1 && shift
	PATIENCE=$PATIENCE flux python "$_script" "$@"
}

test_expect_success 'the judge finds each fault in made-up events' '
	bench judge_test.py
'
for scheduler in simple fluxion-easy; do
	test_expect_success "$(needs $scheduler)" "$scheduler: kills are right and of use, and no job is stranded" '
		bench traffic.py "$PLUGIN" --short --scheduler=$scheduler --seed="${TRAFFIC_SEED:-1}"
	'
done
test_expect_success FLUXION 'behind 200 standby jobs, each plan after the first changes at most 10 priorities' '
	bench backlog.py "$PLUGIN" --backlog=200 --plans=8 --count-only
'
test_done
