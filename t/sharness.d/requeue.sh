# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck shell=sh
# Following a job through its requeues.

_settled() {
	flux job info "$1" killbot 2>/dev/null | jq -es '.[0].requeue | . == "done" or . == "failed"' >/dev/null
}

# fate JOB FILTER: waits for the requeue to be settled, and prints part of the result.
fate() {
	wait_until _settled "$1" && flux job info "$1" killbot | jq -er "$2"
}

# Ids are too large for jq's numbers.
successor() {
	wait_until _settled "$1" && flux job info "$1" killbot | sed -n 's/.*"job":\([0-9]*\).*/\1/p' | grep .
}

_has_restarted() {
	rpc job-manager.killbot.latest "{\"ids\": [$(dec "$1")]}" >latest && jq -e ".jobs[0].restarts == $2" latest >/dev/null
}

# latest_run JOB COUNT: waits until it has been requeued so often, and prints its latest id.
latest_run() {
	wait_until _has_restarted "$@" && sed -n 's/.*"job":\([0-9]*\).*/\1/p' latest
}

# evict JOB: preempts it by hand once it runs, and prints its successor.
evict() {
	starts "$1" && wait_until flux killbot preempt "$1" >&2 && successor "$1"
}

# is_owed JOB TEXT: waits until its requeue has met this obstacle.
is_owed() {
	status_is ".\"owed-requeues\" | any(.job == $(dec "$1") and (.obstacle // \"\" | contains(\"$2\")))"
}

# named NAME: how many jobs have had it.
named() {
	flux jobs -A -a -n --name="$1" | wc -l
}

# write_task: writes ./task NAME [STATUS]. Its first run puts its id into NAME and waits. A later run ends.
write_task() {
	cat >task <<-'EOT'
		#!/bin/sh
		test -s "$1" || { echo "first $1" && flux job id "$FLUX_JOB_ID" >"$1.new" && mv "$1.new" "$1" && exec sleep 600; }
		echo "again $1" && exit "${2:-0}"
	EOT
	chmod +x task
}
