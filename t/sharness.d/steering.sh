# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck shell=sh
# A job that has to be steered, in four nodes with the queues urgent and batch.

TIERS="queues.urgent.tier=1 queues.batch.tier=0"
export TIERS

_urgent() {
	${AS_URGENT_USER-} flux submit "$MOCK" --time-limit=2h -q urgent --urgency=8 "$@" true
}

# An urgent job, the second, waits for ranks 0 and 1. The first runs on rank 0.
block() {
	first=$(_urgent -N1 --requires=rank:0) && starts "$first" &&
		second=$(_urgent -N2 --requires=rank:0-1) && is_told "$second" "would not fit"
}

# batch [OPTION...]: a job that would outlast the first, and that Flux alone would start.
batch() {
	${AS_BATCH_USER-} flux submit "$MOCK" --time-limit=3h -q batch "$@" true
}

# Has Fluxion give ranks 2 and 3 to a job that Flux knows nothing of, so that one that is steered
# there goes on waiting.
hide_nodes() {
	_jobspec=$(flux submit --dry-run -q batch -N2 -t 9h --requires=rank:2-3 true) &&
		rpc sched-fluxion-resource.match "$(jq -n --arg it "$_jobspec" '{cmd: "allocate", jobid: 1, jobspec: $it}')"
}

_STEERING='map(.context["attributes.system.killbot-steering"]? // empty)'

was_steered() {
	wait_until events "$1" "$_STEERING | any(.avoid)"
}

was_never_steered() {
	events "$1" "$_STEERING == []"
}

is_restored() {
	wait_until events "$1" "$_STEERING | last | . and (.avoid | not)"
}

# has_constraints JOB JSON
has_constraints() {
	satisfies ".attributes.system.constraints == $2" flux job info "$1" jobspec
}
