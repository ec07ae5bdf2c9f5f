#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# A GROMACS run that survives preemption. mdrun saves on SIGTERM, and -cpi continues from that save
# if there is one. So the script needs to know nothing of warnings.
#
#   flux batch -N2 --preemptible --requeue -S killbot.signal=TERM ./gromacs.sh water
#
# It runs water.tpr with one MPI rank on each node. Further arguments go to mdrun.
set -e
name=$1 && shift
nodes=$(flux getattr size)

flux run -N"$nodes" -n"$nodes" gmx_mpi mdrun -deffnm "$name" -cpi "$name.cpt" "$@"

# No job starts after a warning, so this sees only a run that has reached its end.
echo Potential | flux run -n1 gmx energy -f "$name.edr" -o "$name.xvg"
