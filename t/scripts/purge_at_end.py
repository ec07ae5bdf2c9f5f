# SPDX-License-Identifier: LGPL-3.0-only
"""Preempts each job, and keeps purges of it in the job manager's queue until one is granted."""

import sys

import flux
from flux.job import JobID

handle = flux.Flux()


def is_granted(reply):
    try:
        return reply.get() is not None
    except OSError:
        return False


for job in map(JobID, sys.argv[1:]):
    order = {"ids": [job]}
    while not handle.rpc("job-manager.killbot.preempt", order).get()["jobs"][0]["deadline"]:
        pass
    request = {"id": job, "force": 1}
    replies = [handle.rpc("job-manager.purge-id", request) for _ in range(50)]
    while not is_granted(replies.pop(0)):
        replies.append(handle.rpc("job-manager.purge-id", request))
