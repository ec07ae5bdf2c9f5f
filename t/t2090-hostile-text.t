#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Names and banks stay text in every output'
. "$(dirname "$0")/setup.sh"

# A leading =, quotes, a newline, a 7-bit and an 8-bit escape, and a right-to-left override.
hostile=$(printf '=1+1"\047\nFORGED\033[2J\302\2332J\342\200\256')
shown='=1\+1..\\nFORGED\\u\{1b\}\[2J\\u\{9b\}2J\\u\{202e\}'
export hostile

# `out` is printable ASCII, and has no line that the text began.
is_harmless() {
	! LC_ALL=C grep '[^ -~]' out && omits ^FORGED
}

# shows_as_text SUBCOMMAND [ARGUMENT...]: as a table, and unchanged in JSON.
shows_as_text() {
	kb "$@" && says "$shown" && is_harmless &&
		kb "$@" --json && is_harmless &&
		jq -se 'any(.. | strings, (objects | keys[]); contains(env.hostile))' out
}

test_expect_success 'jobs have hostile names, banks and queues' '
	start_cluster simple 2 4 0 --conf=exec.testexec.allow-guests=true &&
	flux config get | jq ".queues[env.hostile] = {}" | flux config load &&
	flux queue start --all --quiet && load && flux killbot pause &&
	set -- -q "$hostile" --job-name="$hostile" &&
	victim=$(start -n2 --requires=rank:0 --preemptible -B "$hostile:a" "$@") &&
	start -n2 --requires=rank:0 --preemptible -B "$hostile:b" "$@" &&
	start -N1 "$@" &&
	preemptor=$(submit -N1 -B "$hostile:$hostile" "$@") && await $preemptor priority
'
for command in status list plan 'plan -vv' report; do
	test_expect_success "in $command" 'shows_as_text $command'
done
test_expect_success 'in the plan for a request' '
	kb plan -vv -N1 -q "$hostile" -B "$hostile" && says "^request .*$shown" && is_harmless
'
test_expect_success 'in Prometheus labels' '
	kb status --prometheus && is_harmless &&
	grep -F "flux_killbot_waiting_jobs{queue=\"=1+1\\\"" out &&
	! grep -Ev "^#|^[a-z_]+(\{([a-z]+=\"([^\"\\\\]|\\\\[\"\\\\])*\",?)+\})? [0-9.]+$" out
'
test_expect_success 'in a memo that why quotes' '
	flux job memo $preemptor "killbot=$hostile" &&
	wait_until as_guest 5001 shows_as_text why $preemptor
'
test_expect_success 'in the log, the sums and why after a kill' '
	flux killbot resume && await $victim clean && on_record ".outcome == \"started\"" &&
	shows_as_text log && shows_as_text report && shows_as_text why $victim
'
test_expect_success 'in errors' '
	refuses "bad request" plan -N1 -q "x$hostile" && mv err out && is_harmless &&
	refuses "unexpected argument" list "$hostile" && mv err out && is_harmless
'

finish
