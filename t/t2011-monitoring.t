#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The metrics, the alert rules and the dashboard, checked by promtool'
. "$(dirname "$0")/setup.sh"

command -v promtool >/dev/null && test_set_prereq PROMTOOL
EXAMPLES=$KILLBOT_SOURCE/docs/examples

test_expect_success 'the alerts and the dashboard use only metrics that exist' '
	start_cluster simple 1 1 0 && load && start -N1 $STANDBY && flux killbot status --prometheus >metrics &&
	grep -oh "flux_killbot_[a-z_]*" "$EXAMPLES/alerts.yml" "$EXAMPLES/dashboard.json" | sort -u >used &&
	grep -o "^flux_killbot_[a-z_]*" metrics | sort -u >known &&
	test -s used && comm -23 used known >unknown && test_must_be_empty unknown
'
test_expect_success 'no series goes when its count is 0, and one says when they were taken' '
	afresh && flux killbot status --prometheus >idle && cut -d" " -f1 metrics >busy && cut -d" " -f1 idle | test_cmp busy - &&
	taken=$(sed -n "s/^flux_killbot_status_timestamp_seconds //p" idle) && holds "$taken - $(date +%s) | fabs < $PATIENCE" &&
	flux config get | jq ".queues = {a: {}, b: {}}" | flux config load && kb status --prometheus &&
	says "^flux_killbot_waiting_jobs.queue=.a.. 0$" "^flux_killbot_preemptible_cores.queue=.b.,when=.now.. 0$"
'
test_expect_success PROMTOOL 'the metrics are well formed' '
	promtool check metrics <metrics
'
test_expect_success PROMTOOL 'each alert fires when it should, and not before' '
	promtool check rules "$EXAMPLES/alerts.yml" && promtool test rules "$SHARNESS_TEST_SRCDIR/scripts/alerts-test.yml"
'
test_expect_success PROMTOOL 'every query of the dashboard is valid' '
	jq "{groups: [{name: .uid, rules: [.panels[].targets[].expr] | to_entries
		| map({record: \"query_\(.key)\", expr: .value})}]}" "$EXAMPLES/dashboard.json" >queries.json &&
	promtool check rules queries.json >out && grep "SUCCESS: [1-9]" out
'
finish
