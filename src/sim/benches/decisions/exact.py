"""Reads a JSON list of victim problems, and prints the least cost of each.

A problem is a mixed-integer program: a 0 or 1 for each job, and a count of steps
for each site, which what is free there and what its victims give back must cover.
"""

import json
import sys
from typing import TypedDict

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp


class Site(TypedDict):
    free: list[int]
    step: list[int]
    most: int
    worth: int


class Job(TypedDict):
    cost: float
    parts: list[tuple[int, list[int]]]


class Problem(TypedDict):
    need: int
    sites: list[Site]
    jobs: list[Job]


def least_cost(problem: Problem) -> float:
    jobs, sites = problem["jobs"], problem["sites"]
    # Two rows a site, for cores and GPUs, then one for the total.
    rows = np.zeros((2 * len(sites) + 1, len(jobs) + len(sites)))
    for column, job in enumerate(jobs):
        for at, amount in job["parts"]:
            rows[2 * at : 2 * at + 2, column] -= amount
    for at, site in enumerate(sites):
        rows[2 * at : 2 * at + 2, len(jobs) + at] = site["step"]
        rows[-1, len(jobs) + at] = -site["worth"]
    limits = [free for site in sites for free in site["free"]] + [-problem["need"]]
    most = [1] * len(jobs) + [min(site["most"], problem["need"]) for site in sites]
    result = milp(
        [job["cost"] for job in jobs] + [0.0] * len(sites),
        constraints=LinearConstraint(rows, ub=limits),
        integrality=np.ones(len(most)),
        bounds=Bounds(0, most),
    )
    if not result.success:
        sys.exit(result.message)
    return float(result.fun)


if __name__ == "__main__":
    print(json.dumps([least_cost(problem) for problem in json.load(sys.stdin)]))
