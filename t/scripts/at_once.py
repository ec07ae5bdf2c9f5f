"""at_once.py TOPIC JSON [TOPIC JSON]...: sends requests while the scheduler is busy.

Flux checks a move between queues at once, and makes it when the scheduler has found it feasible.
A busy scheduler leaves time for the other requests to take effect in between.
"""

import sys

import flux
from flux.job import JobspecV1

handle = flux.Flux()
jobspec = JobspecV1.from_command(["true"])
jobspec.setattr("system.constraints", {"or": [{"ranks": ["0"]}] * 5000})
question = '{"jobspec": %s}' % jobspec.dumps()

chores = [handle.rpc("feasibility.check", question) for _ in range(40)]
replies = [handle.rpc(*sys.argv[at : at + 2]) for at in range(1, len(sys.argv), 2)]
for reply in replies:
    reply.get()
