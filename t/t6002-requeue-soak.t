#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Guests and flux-accounting, under reloads, purges, restarts and kill -9

SOAK_SEED and SOAK_JOBS choose another or a longer run.'
. "$(dirname "$0")/multiuser.sh"

# flux-accounting comes first, and so hides INACTIVE after a restart.
# No limit binds, for it never lets a job go that it held before one.
site() {
	"$1" simple 1 8 -Sstatedir=state --conf=plugins.toml
}

soak() {
	_phase=$1 && shift
	"$@" flux python site_soak.py "$_phase" "$PLUGIN" "${SOAK_SEED:-1}" "${SOAK_JOBS:-64}"
}

restart() {
	site restart_site && flux queue enable --all && as owner flux account-priority-update -p "$DB"
}

test_expect_success 'two guests submit jobs and dependents' '
	cp "$SHARNESS_TEST_SRCDIR/scripts/site_soak.py" . && as owner mkdir state && cat >plugins.toml <<-EOT &&
		[job-manager]
		plugins = [{ load = "mf_priority.so" }, { load = "$PLUGIN" }]
		killbot = { kill-after = 0, grace = 30, max-plans = 100, requeue-guests = true }
	EOT
	site start_site && member ann lab --max-active-jobs=10000 && member bob lab --max-active-jobs=10000 &&
	as owner flux account-priority-update -p "$DB" && flux queue stop --quiet &&
	soak submit as ann && soak submit as bob && flux queue start --quiet
'
# After a crash Flux may count fewer than no running jobs, and then never finishes a shutdown.
# So the shutdown comes first, and the last instance is killed too.
test_expect_success 'the broker is shut down while they are requeued, and killed twice' '
	soak shutdown-1 && restart && soak crash-2 && crash_instance && restart && soak crash-3 && crash_instance && restart
'
# Flux alone loses a singleton chain's order in a restart, so that comes after the last.
test_expect_success 'every job finishes exactly once, or is reported as failed' '
	soak chain as ann && soak finish
'
test_expect_success 'no call of the plugin has failed' crash_instance
test_done
