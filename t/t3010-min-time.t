#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='A job that saves has its time limit cut to fit a gap'
. "$(dirname "$0")/setup.sh"

# gap LIMIT: of four nodes, three are idle until a job's time limit ends.
gap() {
	firm=$(start -N1 -q batch --time-limit="$1") && wide=$(submit -N4 -q batch) && is_told "$wide" "would not fit"
}

filler() {
	submit -N1 -q batch "$STANDBY" --requeue -S killbot.signal=none "$@"
}

has_limit() {
	wait_until satisfies ".attributes.system.duration | $2" flux job info "$1" jobspec
}

site() {
	start_cluster fluxion-easy 4 4 0 "--conf=queues.batch={}" "$@" && flux queue start --all --quiet &&
		load kill-after=0 grace=3s
}

test_expect_success FLUXION 'a job that asks for it starts in the gap, and no other' '
	site && gap 25s && plain=$(filler) && picky=$(filler --min-time=1) && job=$(filler --min-time=5s) &&
	starts $job && has_limit $job ". < 25" && is_pending $plain $picky &&
	kb why $job && says "time limit was cut to fit a gap"
'
test_expect_success FLUXION 'it is warned and preempted before that limit, also across a reload' '
	unload && load kill-after=0 grace=3s && is_warned $job && is_preempted $job &&
	events $job "all(.context.type != \"timeout\")" && kb why $job && says "cut to fit a gap" &&
	wait_until events $job "any(.name == \"clean\")" && kb log && says "cut to fit a gap" && kills 0
'
test_expect_success FLUXION 'it comes back with its own limit, and the job that waited starts' '
	again=$(successor $job) && starts $wide && has_limit $again ". == 7200"
'
test_expect_success FLUXION 'if it times out while the plugin is out, it comes back at the next load' '
	afresh kill-after=0 grace=1s && gap 18s && job=$(filler --min-time=5s) && starts $job && unload &&
	await $job exception -m type=timeout && await $job clean && load && has_limit $(successor $job) ". == 7200"
'
test_expect_success FLUXION 'a job that does not start gets its own limit back' '
	afresh kill-after=0 grace=3s && hide_nodes && gap 1h && job=$(filler -N2 --min-time=10m) &&
	is_restored $job && has_limit $job ". == 7200" && is_pending $job
'
test_expect_success FLUXION 'so it does when the plugin is removed' '
	flux cancel $job && job=$(filler -N2 --min-time=10m) && has_limit $job ". < 3600" &&
	unload && has_limit $job ". == 7200"
'
test_expect_success FLUXION 'and after a crash, but a marker that came with the job gains it no time' '
	mkdir state && site -Sstatedir=state && hide_nodes && gap 1h &&
	copy=$(submit -N4 -q batch -t 1 -S killbot-steering="{\"version\":1,\"limit\":60,\"own-limit\":9999}") &&
	job=$(filler -N2 --min-time=10m) && has_limit $job ". < 3600" && flux kvs put --sync synced=1 && crash_instance &&
	start_cluster fluxion-easy 4 4 0 "--conf=queues.batch={}" -Sstatedir=state && flux queue stop --all --quiet &&
	load && has_limit $job ". == 7200" && has_limit $copy ". == 60"
'
test_expect_success FLUXION 'it is refused without a requeue, over the time limit, or if it is no duration' '
	test_must_fail submit -q batch $STANDBY --min-time=5m 2>err && grep "add --requeue" err &&
	test_must_fail filler --min-time=3h 2>err && grep "more than the time limit" err &&
	test_must_fail filler --min-time=soon 2>err && grep "not a duration" err
'
finish
