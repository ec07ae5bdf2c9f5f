#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='GROMACS, on two brokers with MPI, keeps its work through three preemptions'
. "$(dirname "$0")/setup.sh"

if ! command -v gmx >/dev/null || ! command -v gmx_mpi >/dev/null; then
	skip_all="GROMACS is not installed with its MPI build"
	test_done
fi

# The ranks share a machine, and perhaps a core. They need no network but the loopback.
export OMP_NUM_THREADS=1 OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo

cat >water.top <<-EOT
	#include "oplsaa.ff/forcefield.itp"
	#include "oplsaa.ff/spc.itp"
	[ system ]
	water
	[ molecules ]
EOT
cat >water.mdp <<-EOT
	nsteps = 100000000
	dt = 0.001
	nstlog = 50
	nstenergy = 100
	coulombtype = reaction-field
	rcoulomb = 0.8
	rvdw = 0.8
EOT

# gromacs [OPTION...]: submits the example, in a new copy of the input.
gromacs() {
	cp water.tpr "$WORK" && (cd "$WORK" && flux batch -N2 --output=out "$@" \
		"$KILLBOT_SOURCE/docs/examples/gromacs.sh" water -pin off -reprod)
}

# steps_after PATTERN: the number that follows each match in the log.
steps_after() {
	sed -n "s/^$1 *\([0-9][0-9]*\).*/\1/p" "$WORK/water.log"
}

# has_begun N: its Nth run is taking steps.
has_begun() {
	test -e "$WORK/water.log" && awk -v run="$1" '/^Started mdrun/ { runs++ }
		runs == run && /^ +Step +Time/ { steps++ } END { exit steps < 2 }' "$WORK/water.log"
}

# The last step is chosen only after the third preemption, so that no machine is too fast for this.
test_expect_success 'preempted three times, each run goes on from the step at which the last had stopped' '
	gmx -quiet solvate -cs spc216.gro -box 2.4 -o start.gro -p water.top &&
	gmx -quiet grompp -f water.mdp -c start.gro -p water.top -o water.tpr &&
	start_instance simple --test-size=2 && load && in_new troubled &&
	first=$(gromacs --preemptible --requeue -S killbot.signal=TERM) && job=$first &&
	for run in 1 2 3; do
		wait_until has_begun $run && preemptor=$(submit -N2) && stopped_early $job && has_kept $job "> 0" &&
		job=$(successor $job) && { test $run = 3 || flux cancel $preemptor; } || return
	done &&
	last=$(($(steps_after "Writing checkpoint, step" | tail -n1) / 100 * 100 + 200)) &&
	gmx -quiet convert-tpr -s water.tpr -nsteps $last -o short.tpr && mv short.tpr water.tpr &&
	cp water.tpr troubled && flux cancel $preemptor && flux killbot wait $first &&
	steps_after "Writing checkpoint, step" >saved && cat saved && has_lines 4 saved &&
	sed -n "s/.*continuing from step \([0-9]*\).*/\1/p" troubled/out >resumed && echo $last >>resumed &&
	test_cmp saved resumed && test "$(grep -c "^Received the .*signal" troubled/water.log)" = 3
'
test_expect_success 'it has every frame of an undisturbed run, and its analysis ran once' '
	in_new calm && job=$(gromacs) && flux killbot wait $job && grep "Using 2 MPI" calm/water.log &&
	test "$(steps_after "Writing checkpoint, step")" = $last && test "$(ls troubled | grep -c xvg)" = 1 &&
	for name in calm troubled; do awk "/^ / { print \$1 }" $name/water.xvg >$name.times || return; done &&
	has_lines $((last / 100 + 1)) calm.times && test "$(tail -n1 calm.times)" = "$(tail -n1 troubled.times)" &&
	! grep -vxFf troubled.times calm.times
'
finish
