# shellcheck shell=sh
# Sourced by every test script, after it sets test_description.
#
# KILLBOT_BUILD names the directory that holds libkillbot.so and flux-killbot
# (default: target/debug). KILLBOT_DEBUG_BUILD names a debug build, which alone
# can inject faults. KILLBOT_PYTHON names an interpreter to use in place of Flux's own.

SHARNESS_TEST_SRCDIR=$(cd "$(dirname "$0")" && pwd)
KILLBOT_SOURCE=$(dirname "$SHARNESS_TEST_SRCDIR")
: "${SHARNESS_TEST_DIRECTORY:=$SHARNESS_TEST_SRCDIR}"
: "${KILLBOT_BUILD:=$KILLBOT_SOURCE/target/debug}"
: "${KILLBOT_DEBUG_BUILD:=$KILLBOT_SOURCE/target/debug}"

# shellcheck source=/dev/null
. "${SHARNESS:-/usr/share/sharness/sharness.sh}"

if ! command -v flux >/dev/null; then
	# shellcheck disable=SC2034 # sharness reads it
	skip_all="flux is not on PATH"
	test_done
fi

# The tests must never reach an instance that they did not start.
unset FLUX_JOB_ID FLUX_CONF_DIR FLUX_KVS_NAMESPACE
FLUX_URI=local://$PWD/no-instance
FLUX_F58_FORCE_ASCII=1
FLUX_EXEC_PATH_PREPEND=$KILLBOT_BUILD
FLUX_CLI_PLUGINPATH=$KILLBOT_SOURCE/src/cli/share
PYTHONPATH=$FLUX_CLI_PLUGINPATH${PYTHONPATH:+:$PYTHONPATH}
FLUX_MODPROBE_PATH_APPEND=$KILLBOT_SOURCE/src/relay
PYTHONDONTWRITEBYTECODE=1
export FLUX_URI FLUX_F58_FORCE_ASCII FLUX_EXEC_PATH_PREPEND FLUX_CLI_PLUGINPATH
export FLUX_MODPROBE_PATH_APPEND PYTHONPATH PYTHONDONTWRITEBYTECODE
if test -n "${KILLBOT_PYTHON-}"; then
	PYTHONPATH=$SHARNESS_TEST_SRCDIR/scripts/other-python:$PYTHONPATH
fi

# A plugin's name is its file's name.
mkdir debug
cp "$KILLBOT_BUILD/libkillbot.so" killbot.so
PLUGIN=$PWD/killbot.so
if cp "$KILLBOT_DEBUG_BUILD/libkillbot.so" debug/killbot.so 2>/dev/null; then
	test_set_prereq FAULTS
fi
export PLUGIN

# shellcheck disable=SC2046 # the flags are words
cc -o rpc "$SHARNESS_TEST_SRCDIR/scripts/rpc.c" $(pkg-config --cflags --libs flux-core) \
	-Wl,-rpath,"$(pkg-config --variable=libdir flux-core)" || error "cannot build rpc.c"

if test -e "$(flux config builtin module_path)/sched-fluxion-qmanager.so"; then
	test_set_prereq FLUXION
fi
if test -e "$(flux config builtin jobtap_pluginpath)/mf_priority.so"; then
	test_set_prereq ACCOUNTING
fi
