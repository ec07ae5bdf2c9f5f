# SPDX-License-Identifier: LGPL-3.0-only

"""Shows on made-up events that the judge finds each fault. Usage: flux python judge_test.py"""

import unittest
from typing import Any

from history import Event, History, Json
from judge import Rule, by_order, judge, mean_wait, output, stranded, within

VICTIM, PREEMPTOR, STANDBY, NORMAL = 1, 2, 3, 4
GRACE = 2
RULES = (by_order, within(5))


class Story:
    """The victim runs on cores 0 and 1 of some nodes, and three other jobs wait."""

    def __init__(self, ranks: str = "0") -> None:
        self.history, self.time = History(), 0.0
        for job in (VICTIM, PREEMPTOR, STANDBY, NORMAL):
            system = {"preemptible-after": 0} if job in (VICTIM, STANDBY) else {}
            self.post(job, "submit", {"attributes": {"system": system}}, urgency=16)
            self.post(job, "priority", priority=16)
        self.start(VICTIM, ranks)

    def post(self, job: int, name: str, attachment: Json | None = None, **context: Any) -> "Story":
        self.history.add(Event(job, name, self.time, context, attachment or {}))
        return self

    def wait(self, seconds: float) -> "Story":
        self.time += seconds
        return self.post(NORMAL, "memo")

    def start(self, job: int, ranks: str, cores: str = "0-1") -> "Story":
        group = {"rank": ranks, "children": {"core": cores}}
        return self.post(job, "alloc", {"execution": {"R_lite": [group]}})

    def mark(self, what: str, job: int = VICTIM, preemptor: int = PREEMPTOR) -> "Story":
        context: Json = {"for": preemptor, "decided": self.time, "deadline": self.time + GRACE}
        return self.post(job, "killbot", what=what, **context)

    def end(self, job: int = VICTIM) -> "Story":
        return self.post(job, "exception", type="preempt", severity=0)

    def kill(self, job: int = VICTIM, preemptor: int = PREEMPTOR, grace: float = GRACE) -> "Story":
        self.mark("warned", job, preemptor).wait(grace)
        return self.end(job).mark("preempted", job, preemptor)

    def figures(self, rule: Rule = by_order) -> dict[str, float]:
        """Those that are not zero."""
        figures = judge(self.wait(10).history, rule, GRACE)
        return {name: value for name, value in figures.items() if value}


class Kills(unittest.TestCase):
    def assert_judged(self, story: Story, **faults: float) -> None:
        for rule in RULES:
            self.assertEqual(story.figures(rule), {"kills": 1, **faults})

    def test_useful_if_any_normal_job_takes_the_node(self) -> None:
        self.assert_judged(Story().kill().start(PREEMPTOR, "0"))
        self.assert_judged(Story().kill().start(NORMAL, "0"))

    def test_useful_though_standby_takes_what_is_left_over(self) -> None:
        self.assert_judged(Story("0-1").kill().start(STANDBY, "1").start(PREEMPTOR, "0"))
        self.assert_judged(Story().kill().start(STANDBY, "0", "2-3").start(PREEMPTOR, "0"))

    def test_futile_if_standby_takes_the_node_and_the_preemptor_waits(self) -> None:
        story = Story().kill().start(STANDBY, "0").wait(6).start(PREEMPTOR, "0")
        self.assert_judged(story, futile=1)

    def test_needless_if_the_preemptor_starts_elsewhere(self) -> None:
        self.assert_judged(Story().kill().start(PREEMPTOR, "1").start(STANDBY, "0"), needless=1)

    def test_a_slow_machine_makes_no_kill_futile_by_order(self) -> None:
        story = Story().kill().wait(60).start(PREEMPTOR, "0")
        self.assertEqual([story.figures(rule).get("futile") for rule in RULES], [None, 1])

    def test_not_counted_until_it_can_be_judged(self) -> None:
        for rule in RULES:
            self.assertEqual(judge(Story().kill().history, rule, GRACE)["kills"], 0)

    def test_wrong(self) -> None:
        for case, story in {
            "a normal job": Story().start(NORMAL, "1").kill(NORMAL),
            "for a standby job": Story().kill(preemptor=STANDBY),
            "too soon": Story().kill(grace=1),
            "unwarned": Story().end().mark("preempted"),
            "reprieved": Story().mark("warned").mark("reprieved").wait(3).end().mark("preempted"),
            "unmarked": Story().mark("warned").wait(3).end(),
        }.items():
            self.assertEqual(story.figures().get("wrong"), 1, case)


class Churn(unittest.TestCase):
    def test_a_warning_is_repeated_only_if_it_is_for_the_same_job(self) -> None:
        self.assertEqual(Story().mark("warned").mark("warned").figures(), {"rewarned": 0.5})
        self.assertEqual(Story().mark("warned").mark("warned", preemptor=NORMAL).figures(), {})

    def test_priority_changes_are_spread_over_all_jobs(self) -> None:
        story = Story().post(STANDBY, "priority", priority=0).post(STANDBY, "priority", priority=16)
        self.assertEqual(story.figures(), {"reprioritized": 0.5})
        self.assertEqual(stranded(story.history), 0)

    def test_stranded(self) -> None:
        steering: Json = {"attributes.system.constraints": {"ranks": ["0"]}}
        for story in (
            Story().post(STANDBY, "priority", priority=0),
            Story().post(NORMAL, "priority", priority=17),
            Story().post(STANDBY, "dependency-add"),
            Story().post(NORMAL, "jobspec-update", **steering),
        ):
            self.assertEqual(stranded(story.history), 1)


class Service(unittest.TestCase):
    def test_a_job_that_never_starts_has_waited_and_a_victim_has_made_nothing(self) -> None:
        history = Story().kill().start(PREEMPTOR, "0").wait(8).history
        self.assertEqual(mean_wait(history), (2 + 10) / 2)
        self.assertEqual(output(history, since=0), 2 * 8 / 10)


if __name__ == "__main__":
    unittest.main()
