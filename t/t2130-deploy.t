#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The example configuration, and an upgrade as docs/installing.md describes it'
. "$(dirname "$0")/setup.sh"

# The files named killbot.so that the broker has mapped, by inode.
mapped() {
	awk '/killbot\.so/ { print $5 }' "/proc/$(flux getattr broker.pid)/maps" | sort -u
}

test_expect_success 'an instance starts with the example, in a dry run' '
	mkdir conf.d &&
	sed "s|\"killbot.so\"|\"$PLUGIN\"|" "$KILLBOT_SOURCE/docs/examples/system.toml" \
		>conf.d/killbot.toml &&
	printf "[queues.%s]\n" batch standby >conf.d/queues.toml &&
	start_instance simple --test-size=2 --config-path="$PWD/conf.d" &&
	flux queue start --all --quiet && wait_until query ".loading | not" &&
	kb status && says "dry run" " grace=120s" " max-kills=500"
'
test_expect_success 'its standby queue makes jobs preemptible, within a cap' '
	victim=$(start -N2 -q standby) && kb list && says "^$victim .* now " &&
	test_must_fail submit -N1 -q standby --preemptible=2h 2>err && grep "at most 1h" err
'
test_expect_success 'it goes live with a reload of the configuration' '
	sed -i -e /^dry-run/d -e "s/^kill-after.*/kill-after = 0/" -e "s/^grace.*/grace = 3600/" \
		conf.d/killbot.toml &&
	flux config reload && preemptor=$(submit -N2 -q batch) && is_warned $victim &&
	on_record ".event == \"decision\""
'
test_expect_success 'a new file leaves the loaded plugin as it is' '
	flux killbot checkpoint $victim && await $victim killbot -m what=checkpoint &&
	flux killbot why --json $victim >before && flux killbot log --json >log.before &&
	cp "$PLUGIN" new.so && mapped >old && has_lines 1 old && mv new.so "$PLUGIN" &&
	kb status && says "Preemption is on" && mapped | test_cmp old -
'
test_expect_success 'remove and load take up the new file' '
	flux queue disable --all --quiet --message=upgrade &&
	flux jobtap remove killbot.so && flux jobtap load "$PLUGIN" &&
	flux queue enable --all --quiet &&
	stat -c %i "$PLUGIN" >new && mapped | test_cmp new - && ! test_cmp old new
'
test_expect_success 'the settings, the warning, the checkpoint and the log are kept' '
	wait_until answers ".plans[0].waiter == $(dec $preemptor) and .settings.grace == 3600" status &&
	flux killbot why --json $victim >after &&
	jq -se "(.[0].warning.deadline - .[1].warning.deadline | fabs) < 1
		and (.[0].checkpoint - .[1].checkpoint | fabs) < 1 and .[0].events == .[1].events" before after &&
	flux killbot log --json | head -n "$(wc -l <log.before)" | test_cmp log.before - &&
	events $victim "all(.context.severity != 0)"
'
test_expect_success 'state from a later release stops preemption until it is discarded' '
	flux killbot pause && flux jobtap remove killbot.so &&
	flux kvs put killbot.state="{\"version\": 99}" && flux jobtap load "$PLUGIN" &&
	wait_until answers ".trouble != null" status &&
	kb status && says "Nothing is being preempted: .*a later release wrote it" &&
	flux kvs unlink -R killbot && wait_until answers ".trouble == null" status &&
	kb status && says "Preemption is on"
'

finish
