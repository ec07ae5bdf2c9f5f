#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Random jobs, reloads, drains and queue stops under each scheduler

SOAK_SEED and SOAK_STEPS choose another or a longer run.'
. "$(dirname "$0")/setup.sh"

for scheduler in simple backfill fluxion fluxion-easy; do
	test_expect_success "$(needs $scheduler)" "$scheduler: the rules hold, and the table of allocations is true" '
		start_cluster $scheduler 8 4 2 --test-size=3 --conf=resource.noverify=true \
			"--conf=queues.a={}" "--conf=queues.b={}" &&
		flux python "$SHARNESS_TEST_SRCDIR/scripts/soak.py" "$PLUGIN" \
			"${SOAK_SEED:-1}" "${SOAK_STEPS:-150}"
	'
done
finish
