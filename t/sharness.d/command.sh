# SPDX-License-Identifier: LGPL-3.0-only

# shellcheck shell=sh
# Reading what `flux killbot` prints.

# kb SUBCOMMAND [ARGUMENT...]: leaves the output in the file `out`.
kb() {
	flux killbot "$@" >out && cat out
}

# says PATTERN...: each extended regular expression matches a line of `out`.
says() {
	for _pattern; do
		grep -Eq -- "$_pattern" out || { echo "not in the output: $_pattern" >&2 && return 1; }
	done
}

# omits PATTERN...: none does.
omits() {
	for _pattern; do
		grep -E -- "$_pattern" out
		test $? = 1 || return
	done
}

# answers FILTER SUBCOMMAND [ARGUMENT...]: jq's FILTER holds for the JSON output.
answers() {
	_filter=$1 && shift
	flux killbot "$@" --json >out && jq -e "$_filter" out >/dev/null
}

# on_record FILTER: waits until jq's FILTER holds for some line of the log.
on_record() {
	wait_until satisfies "any($1)" as_list flux killbot log --json
}

# refuses PATTERN SUBCOMMAND [ARGUMENT...]: it fails, with one line that matches and no output.
refuses() {
	_cause=$1 && shift
	test_must_fail flux killbot "$@" >out 2>err &&
		cat err && grep -Eq -- "$_cause" err && has_lines 1 err && test_must_be_empty out
}

# dec JOB: its id as JSON has it.
dec() {
	flux job id "$1"
}

# has_lines COUNT FILE
has_lines() {
	holds "$(wc -l <"$2") == $1"
}
