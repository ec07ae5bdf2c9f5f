# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck shell=sh
# Sourced in place of setup.sh by the scripts that need a real multi-user instance: munge,
# flux-security and its IMP, flux-accounting, an owner, and the guests ann and bob.
#
# The script runs again in a mount namespace of its own. Its accounts, keys and files exist only
# there, so the machine is left as it was however the script ends.

if test -z "${SITE-}" && test "$(id -u)" = 0 && unshare --mount true 2>/dev/null; then
	SITE=$(mktemp -d) && export SITE || exit
	# shellcheck disable=SC2016 # the inner shell expands them
	unshare --mount sh -c 'mount -t tmpfs -o mode=755 site "$SITE" && exec "$0" --root="$SITE" "$@"' "$0" "$@"
	status=$? && rmdir "$SITE" && exit "$status"
fi

# shellcheck source=setup.sh
. "$(dirname "$0")/setup.sh"

IMP=$(flux config builtin libexecdir)/flux-imp
CONFDIR=$(flux config builtin confdir)
PATH=$PATH:/usr/sbin
if test -z "${SITE-}" || ! test -x "$IMP" || ! command -v munged >/dev/null ||
	! test_have_prereq ACCOUNTING; then
	# shellcheck disable=SC2034 # sharness reads it
	skip_all="a multi-user instance needs root, mount namespaces, munge, flux-security and flux-accounting"
	test_done
fi

# overlay PATH: puts a copy in its place.
overlay() {
	cp -a "$1" "$SITE/$(basename "$1")" && mount --bind "$SITE/$(basename "$1")" "$1"
}

# as USER COMMAND...
as() {
	_user=$1 && shift
	setpriv --reuid="$_user" --regid="$_user" --clear-groups "$@"
}

make_site() {
	chmod 777 . && overlay /etc/passwd && overlay /etc/group && overlay "$CONFDIR" || return
	_uid=61000
	for _name in owner ann bob; do
		_uid=$((_uid + 1))
		# First, so that they win over accounts of the same names.
		printf '%s\n' "$_name:x:$_uid:$_uid::$PWD:/bin/sh" "$(cat /etc/passwd)" >"$SITE/passwd"
		printf '%s\n' "$_name:x:$_uid:" "$(cat /etc/group)" >"$SITE/group"
	done
	install -m 4755 "$IMP" "$SITE/flux-imp" && mkdir -p "$CONFDIR/imp/conf.d" "$CONFDIR/security/conf.d" &&
		rm -f "$CONFDIR"/imp/conf.d/* "$CONFDIR"/security/conf.d/* || return
	cat >"$CONFDIR/imp/conf.d/imp.toml" <<-EOT
		[exec]
		allowed-users = ["owner"]
		allowed-shells = ["$(flux config builtin shell_path)"]
	EOT
	cat >"$CONFDIR/security/conf.d/sign.toml" <<-EOT
		[sign]
		max-ttl = 1209600
		default-type = "munge"
		allowed-types = ["munge"]
		munge.socket-path = "$SITE/munge.socket"
	EOT
	# The guests may be unable to reach the source and the build.
	mkdir "$SITE/bin" && cp -r "$KILLBOT_BUILD/flux-killbot" "$KILLBOT_SOURCE"/src/cli/share/* \
		"$KILLBOT_SOURCE"/src/relay/* "$KILLBOT_SOURCE"/docs/examples/* "$SITE/bin" || return
	FLUX_MODPROBE_PATH_APPEND=$SITE/bin
	FLUX_EXEC_PATH_PREPEND=$SITE/bin FLUX_CLI_PLUGINPATH=$SITE/bin PYTHONPATH=$SITE/bin
	(umask 077 && head -c 128 /dev/urandom >"$SITE/munge.key") || return
	setpriv --pdeathsig=TERM munged --foreground --force --key-file="$SITE/munge.key" \
		--socket="$SITE/munge.socket" --pid-file="$SITE/munge.pid" --seed-file="$SITE/munge.seed" \
		>"$SITE/munge.log" 2>&1 &
	wait_until test -S "$SITE/munge.socket"
}

make_site || error "cannot set up a multi-user instance"
# shellcheck disable=SC2034 # start_instance reads it
AS_OWNER="as owner"
DB=$PWD/accounting.db

# restart_site SCHEDULER NODES CORES [OPTION...]: with the database as it is, and no service for it.
restart_site() {
	_site_scheduler=$1 _site_nodes=$2 _site_cores=$3 && shift 3
	stop_instance && rm -rf run && as owner mkdir run &&
		start_cluster "$_site_scheduler" "$_site_nodes" "$_site_cores" 0 -Srundir="$PWD/run" \
			--conf=access.allow-guest-user=true --conf=access.allow-root-owner=true \
			--conf=exec.imp="$SITE/flux-imp" --conf=exec.testexec.allow-guests=true "$@" &&
		flux queue start --all --quiet
}

# start_site SCHEDULER NODES CORES [OPTION...]: with an empty accounting database. Only the first
# node can run real processes. Root acts as the owner.
start_site() {
	stop_instance && rm -rf "$DB" && as owner flux account -p "$DB" create-db && restart_site "$@" || return
	as owner flux account-service -p "$DB" -t >>accounting.log 2>&1 &
	wait_until flux account add-bank root 1 2>/dev/null
}

# member USER BANK [OPTION...]: makes the bank too, if it is new.
member() {
	_member=$1 _bank=$2 && shift 2
	flux account add-bank --parent-bank=root "$_bank" 1 2>/dev/null
	flux account add-user -u "$_member" -B "$_bank" --max-active-jobs=100 --max-running-jobs=100 "$@"
}

load_accounting() {
	flux jobtap load mf_priority.so && as owner flux account-priority-update -p "$DB"
}

# submit_as USER [OPTION...]: a mock job, really signed.
submit_as() {
	_submitter=$1 && shift
	as "$_submitter" flux submit "$MOCK" --time-limit=2h "$@" true
}
