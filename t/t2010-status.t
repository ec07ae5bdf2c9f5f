#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot status'
. "$(dirname "$0")/setup.sh"

# Runs a command with a terminal for its output.
on_terminal() {
	flux python -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$@" </dev/null >out
}
escape=$(printf '\033')
export escape

test_expect_success 'an idle instance shows its settings' '
	start_cluster simple 4 4 1 --conf=policy.jobspec.defaults.system.queue=batch \
		--conf="queues={\"batch\":{},\"scavenge\":{}}" &&
	flux queue start --all --quiet &&
	load kill-after=1h queues.scavenge.preemptible-after=0 &&
	kb status &&
	says "Preemption is on" " kill-after=3600s" " queues.scavenge.preemptible-after=0s" \
		"No job is active" "No room is being made"
'
test_expect_success 'jobs are counted by queue, and by when they are preemptible' '
	victim=$(start -N1 -q scavenge) &&
	start -N1 --preemptible=30m && start -N2 --preemptible=90m &&
	preemptor=$(submit -N1) && standby=$(submit -N4 -q scavenge) &&
	await $preemptor priority && await $standby priority &&
	kb status &&
	says "^batch +1 +0 +[0-9.]+s +0 +0 +1\(4c,1g\) +1\(8c,2g\)$" \
		"^scavenge +0 +0 +0s +1 +1\(4c,1g\) +0 +0$"
'
test_expect_success 'a plan under way is shown' '
	load grace=10m && is_warned $victim &&
	kb status && says "^batch +1 +1 " "^$preemptor +1 .* victims end in "
'
test_expect_success 'JSON has a version, and the same figures' '
	answers ".version == 1 and .queues.batch.pressing == 1 and .counters.warnings >= 1
		and .plans[0].waiter == $(dec $preemptor) and .plans[0].step == \"warned\"" status
'
test_expect_success 'kills are counted' '
	flux killbot pause && load && flux killbot resume && starts $preemptor &&
	kb status && says "^ +1 +0 +0 +1 +0 +0 +0 +[0-9.]+$"
'
test_expect_success 'Prometheus text has a type for each sample' '
	kb status --prometheus &&
	says "^flux_killbot_kills_total 1$" "^flux_killbot_paused 0$" \
		"^flux_killbot_preemptible_cores\{queue=\"batch\",when=\"later\"\} 8$" &&
	sed -n "s/^# TYPE \([a-z_]*\) .*/\1/p" out >typed &&
	grep -v "^#" out | sed -E "s/(\{[^}]*\})? [0-9.]+$//" | uniq >sampled &&
	test_cmp typed sampled
'
test_expect_success '-n leaves out the headings' '
	kb status && says ^QUEUE && kb status -n && says ^batch && omits ^QUEUE DECISIONS
'
test_expect_success 'colour is for terminals, unless asked for or declined' '
	kb status && omits "$escape" &&
	kb status --color && says "$escape" &&
	on_terminal env -u NO_COLOR flux killbot status && says "$escape" &&
	on_terminal flux killbot status --color=never && says QUEUE && omits "$escape" &&
	on_terminal env NO_COLOR=1 flux killbot status && says QUEUE && omits "$escape"
'

finish
