# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck shell=sh
# Batch jobs that are warned. Each runs in a directory of its own, where t/scripts/saver.sh is ./task.

# in_new DIRECTORY
in_new() {
	mkdir -m 777 "$1" && cp "$SHARNESS_TEST_SRCDIR/scripts/saver.sh" "$1/task" && WORK=$PWD/$1
}

# submit_batch [OPTION...] COMMAND: a standby job that asks for SIGUSR1. It runs as $SUBMITTER says.
submit_batch() {
	# shellcheck disable=SC2086 # it is words
	(cd "$WORK" && ${SUBMITTER-} flux batch "$STANDBY" -S killbot.signal=USR1 --output=out "$@")
}

# appear FILE...: waits for them in that directory.
appear() {
	for _file; do wait_until test -e "$WORK/$_file" || { cat "$WORK/out" && return 1; }; done
}

# lacks FILE...
lacks() {
	for _file; do test ! -e "$WORK/$_file" || return; done
}

warn() {
	wait_until flux killbot preempt "$1"
}

# stopped_early JOB: it stopped before its deadline, and that counts as a preemption.
stopped_early() {
	await "$1" clean && events "$1" 'any(.context.what == "preempted" and .context.early)
		and all(.context.what != "finished")'
}

# has_kept JOB COMPARISON: of the seconds that `lost` says that it kept, as in "> 0".
has_kept() {
	wait_until answers ".rows | any(.job == $(dec "$1") and .\"kept-seconds\" $2)" lost
}

# A job of two nodes whose tasks are in a nested instance, and whose script has a second stage.
nested_job_saves_and_resumes() {
	in_new nested && touch "$WORK/go.0" && _first=$(submit_batch -N2 --requeue=1 --wrap \
		'flux alloc -N2 flux run -N2 -n2 ./task; flux run -n1 sh -c "ls resumed.* >second"') &&
		appear ready.0 ready.1 && warn "$_first" && appear saved.0 warned.1 &&
		await "$_first" killbot -m what=stopping && touch "$WORK/go" && appear saved.1 &&
		stopped_early "$_first" && has_kept "$_first" "> 0" && flux killbot wait "$_first" &&
		has_lines 2 "$WORK/second" && test "$(grep -c "ls: " "$WORK/out")" = 0
}
