# SPDX-License-Identifier: LGPL-3.0-only

# shellcheck shell=sh
# Submitting jobs and reading their fates. Jobs are mock unless a test says otherwise.

STANDBY=--setattr=preemptible-after=0
MOCK=--setattr=exec.test.run_duration=1h
export STANDBY

# submit [OPTION...]: prints the ids.
submit() {
	flux submit "$MOCK" --time-limit=2h "$@" true
}

# start [OPTION...]: as submit, and waits until the jobs run.
start() {
	submit --wait-event=start "$@"
}

# submit_for UID [OPTION...]: a guest's job. The instance needs
# --conf=exec.testexec.allow-guests=true.
submit_for() {
	_uid=$1 && shift
	_jobspec=$(submit --dry-run "$@") && printf '%s\n' "$_jobspec" |
		flux python "$SHARNESS_TEST_SRCDIR/scripts/submit_for.py" "$_uid"
}

# await JOB EVENT [OPTION...]
await() {
	_job=$1 _event=$2 && shift 2
	flux job wait-event -t "$PATIENCE" "$@" "$_job" "$_event" >/dev/null
}

starts() {
	for _starter; do await "$_starter" start || return; done
}

is_preempted() {
	for _victim; do
		await "$_victim" exception -m severity=0 &&
			events "$_victim" 'any(.name == "exception" and .context.severity == 0
				and .context.type == "preempt")' || return
	done
}

is_warned() {
	for _victim; do await "$_victim" exception -m severity=7 || return; done
}

# events JOB FILTER: succeeds if jq's FILTER holds for the list of its events.
events() {
	satisfies "$2" as_list flux job eventlog --format=json "$1"
}

# The jobs are running, and have had no exception.
untouched() {
	for _spared; do
		events "$_spared" 'any(.name == "alloc")
			and all(.name != "exception" and .name != "finish")' || return
	done
}

is_pending() {
	for _pending; do events "$_pending" 'all(.name != "alloc" and .name != "clean")' || return; done
}

# time_of JOB FILTER: when its first event that matches was posted.
time_of() {
	_events=$(flux job eventlog --format=json "$1") &&
		printf '%s' "$_events" | jq -se "map(select($2))[0].timestamp // empty"
}

# holds EXPRESSION: of numbers, in jq's syntax.
holds() {
	jq -ne "$1" >/dev/null || { echo "does not hold: $1" >&2 && return 1; }
}

_last_memo() {
	events "$1" "map(select(.name == \"memo\"))[-1].context.killbot // \"\" | contains(\"$2\")"
}

# is_told JOB TEXT: waits until the plugin has looked at the job and given this reason.
is_told() {
	wait_until _last_memo "$@"
}

# It asks the job manager, for the eventlog in the KVS can lag.
_last_priority() {
	satisfies ".eventlog | map(select(.name == \"priority\"))[-1].context.priority $2" \
		rpc job-manager.getattr "{\"id\": $(flux job id "$1"), \"attrs\": [\"eventlog\"]}"
}

# has_priority JOB COMPARISON: waits for it, as in `has_priority $id "== 0"`.
has_priority() {
	wait_until _last_priority "$@"
}

# is_parked JOB...: waits until Flux has each at priority 0, and the plugin says that it did that.
is_parked() {
	for _parked; do
		has_priority "$_parked" "== 0" &&
			wait_until verdict "$_parked" '.reason.kind == "parked"' || return
	done
}

is_reprieved() {
	for _victim; do await "$_victim" exception -m type=preempt-reprieve || return; done
}

# status_is FILTER: waits until jq's FILTER holds for the plugin's status.
status_is() {
	wait_until satisfies "$1" rpc job-manager.killbot.status
}

# kills N: the plugin has preempted exactly so many jobs since it was loaded.
kills() {
	query ".kills == $1" || { flux jobtap query killbot.so >&2 && return 1; }
}

# Cancels everything and reloads the plugin, with these settings.
afresh() {
	unload &&
		rpc job-manager.raiseall \
			'{"dry_run": false, "userid": -1, "states": 62, "severity": 0, "type": "cancel"}' >/dev/null &&
		timeout "$PATIENCE" ./rpc job-manager.drain &&
		load "$@"
}
