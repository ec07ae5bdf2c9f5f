#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='An upgrade from the last release, in a running instance'
# Sharness moves HOME, where cargo keeps its crates.
own_home=$HOME
. "$(dirname "$0")/setup.sh"

RELEASE=f9eeeea
OLD=${CARGO_TARGET_DIR:-$KILLBOT_SOURCE/target}/release-$RELEASE
if ! git -C "$KILLBOT_SOURCE" cat-file -e "$RELEASE^{commit}" 2>/dev/null; then
	skip_all="this copy of the source has no history from which to build release $RELEASE"
	test_done
fi
HOME=$own_home "$SHARNESS_TEST_SRCDIR/scripts/build-release" $RELEASE "$OLD" ||
	error "cannot build release $RELEASE"

cat >site.toml <<-EOT
	policy.jobspec.defaults.system.queue = "batch"
	queues = {batch = {}, standby = {}, brief = {}, closed = {}}

	[job-manager.killbot]
	kill-after = 0
	max-kills = 100
	queues.standby = {preemptible-after = 0, requeue = 3, grace = "1h"}
	queues.brief = {preemptible-after = 0, requeue = 3, grace = 3}
	queues.closed = {preemptible-after = 0, requeue = 3}
EOT

# as_of_old COMMAND...: with the release's CLI plugin.
as_of_old() (
	FLUX_CLI_PLUGINPATH=$OLD && "$@"
)

# order JOB: the release's own service preempts it.
order() {
	wait_until satisfies ".jobs[0].deadline" rpc job-manager.killbot.preempt "{\"ids\": [$(dec "$1")]}"
}

# comes_back JOB: preempts it once it runs, and prints its successor.
comes_back() {
	starts "$1" && wait_until flux killbot preempt "$1" >&2 && is_warned "$1" && stop "$1" && successor "$1"
}

# stop JOB: a mock job cannot act on its warning, so this stands for its exit.
stop() {
	flux job raise --type=saved "$1"
}

test_expect_success 'the release has a job that waits to be requeued, and its dependent' '
	start_cluster simple 5 1 0 --conf=site.toml && flux queue start --all --quiet && PLUGIN=$OLD/killbot.so load &&
	owed=$(as_of_old start -N1 -q closed -S killbot.dependents=follow --job-name=owed) &&
	dependent=$(submit -N1 --dependency=afternotok:$owed) &&
	flux queue disable -m closed closed && order $owed && is_owed $owed closed
'
test_expect_success 'and jobs that are running, warned and held back, with the requeue of their queues' '
	firm=$(as_of_old start -N1 -q standby --preemptible=inf) && kept=$(as_of_old start -N1 -q standby) &&
	brief=$(as_of_old start -N1 -q brief) && warned=$(as_of_old start -N2 -q standby --job-name=warned) &&
	urgent=$(submit -N2 --requires=rank:$(flux jobs -no {ranks} $warned | tr -d "[]")) && is_warned $warned &&
	parked=$(as_of_old submit -N2 -q standby) && is_parked $parked &&
	rpc job-manager.killbot.why "{\"id\": $(dec $warned)}" >why.before && on_record ".event == \"decision\"" &&
	flux killbot log --json >log.before
'
test_expect_success 'check sees that the plugin is older than the command' '
	! kb check && says "not of the same release"
'
test_expect_success 'the upgrade goes as the manual has it' '
	order $brief && is_warned $brief && flux queue disable --all --quiet --message=upgrade &&
	flux jobtap remove killbot.so && flux jobtap load "$PLUGIN" && wait_until query ".loading | not" &&
	kb status && says "Preemption is on" && flux killbot log --json | head -n "$(wc -l <log.before)" | test_cmp log.before -
'
test_expect_success 'a warning keeps its deadline, and a job that was held back is so again' '
	wait_until answers ".plans[0].waiter == $(dec $urgent)" status && is_parked $parked &&
	verdict $warned ".warning.deadline - $(jq .warning.deadline why.before) | fabs < 1" &&
	events $warned "map(select(.name == \"exception\")) | length == 1" && untouched $firm $kept
'
test_expect_success 'a job whose grace runs out is ended, and every requeue waits for its queue' '
	is_preempted $brief && is_owed $brief upgrade && is_owed $owed upgrade && is_pending $dependent
'
test_expect_success 'a warned job makes room for the job that it was warned for' '
	stop $warned && starts $urgent && on_record ".event == \"kill\" and .victim.job == $(dec $warned)" &&
	answers ".history.total | .killed == 1 and .evicted == 2" report
'
test_expect_success 'each comes back once, and the dependent follows' '
	flux queue enable --all --quiet && successor $brief && successor $warned && again=$(successor $owed) &&
	status_is ".\"owed-requeue-count\" == 0" && test "$(named owed) $(named warned)" = "2 2" &&
	await $dependent killbot -m job=$again && flux killbot cancel $brief $warned $owed &&
	await $dependent depend && flux cancel $dependent $urgent
'
test_expect_success 'jobs that were running or waiting keep the requeue of their queue, run after run' '
	comes_back $parked && second=$(comes_back $kept) && load && comes_back $second
'
test_expect_success 'a job that was never to be preempted is not' '
	! kb preempt --force $firm && says "not preemptible"
'
finish
