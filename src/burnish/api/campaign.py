"""One sitting of a Run: the searches, the final judgement, and the files that say how it stands."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from burnish.api.lab import RunLab
from burnish.api.standings import Standings
from burnish.core.errors import BudgetSpent, Halt, SetupError, Stopped, Waiting
from burnish.core.plain import from_plain
from burnish.core.problem import Facts
from burnish.core.program import Program
from burnish.core.result import Contribution, Progress, Result, RunStatus
from burnish.core.steps import DESCRIPTIONS
from burnish.core.verdict import Judged
from burnish.llm.asker import Asker
from burnish.runs.run import Run
from burnish.search.contributions import contributions
from burnish.search.ladder import Ladder
from burnish.search.pike_b import PikeB
from burnish.workers.machine import Crew

_SEARCH_SHARE = 0.75
"""Of `max_time`. The rest is kept for the final judgement, up to `_FINAL_RESERVE_S`."""
_FINAL_RESERVE_S = 300
_AGENT_FINALISTS = 2
_FINAL_ATTEMPTS = 3
_TICK_S = 0.1


class Campaign:
    def __init__(self, run: Run, crew: Crew, progress: Callable[[Progress], None]) -> None:
        self._run, self._crew, self._settings = run, crew, run.journal.settings
        self._asker = Asker(run, self._settings)
        self._lab = RunLab(run, crew, self._asker, progress)
        self._lab.on_verdicts = self._follow_the_best
        self._began = crew.clock() - (run.journal.note("elapsed_s") or 0.0)
        self._reference = Program(
            f"{run.journal.problem.source.rstrip()}\n\n\nclass ModelNew(Model):\n    pass\n",
            "reference",
            "reference",
        )
        self._best: Judged | None = None
        """What `model.py` holds."""
        self._rules_choice: Judged | None = None
        self._contributions: tuple[Contribution, ...] = ()
        self._standings = Standings(run.journal.all_judged(), self._lab.is_shipped)

    def conduct(self) -> Result:
        self._best = self._standings.best_to_ship()
        self._save_unfinished()
        with self._lab:
            try:
                return asyncio.run(self._supervise())
            except KeyboardInterrupt:
                return self._save("stopped", f"The Run was interrupted. {self._worth()}")
            except SetupError as error:
                self._save("stopped", f"{error} {self._worth()}")
                raise

    async def _supervise(self) -> Result:
        work = asyncio.create_task(self._work())
        cap, recorded = self._settings.budget.max_time, self._elapsed_s
        try:
            while not (await asyncio.wait([work], timeout=_TICK_S))[0]:
                if self._crew.cancelled.is_set():
                    raise Stopped("The Run was interrupted.")
                if cap is not None and self._elapsed_s >= cap:
                    raise Stopped(f"The time cap of {cap:g} s was reached; raise --max-time to go on.")
                if self._elapsed_s > recorded + 2:
                    self._run.journal.set_note("elapsed_s", recorded := self._elapsed_s)
            return work.result()
        except Halt as halt:
            outcome = halt
        finally:
            work.cancel()
            self._crew.cancel()
            await asyncio.gather(work, return_exceptions=True)
            await self._asker.aclose()
        return self._save(
            "waiting" if isinstance(outcome, Waiting) else "stopped", f"{outcome} {self._worth()}"
        )

    async def _work(self) -> Result:
        await self._lab.study()
        if self._lab.facts.unverifiable:
            return self._save("unverifiable", self._lab.facts.unverifiable)
        halt = await self._search_in_time()
        await self._confirm()
        if isinstance(halt, Waiting | Stopped):
            return self._save("waiting" if isinstance(halt, Waiting) else "stopped", str(halt))
        assert self._best is not None
        remarks = [*(self._run.journal.note("steps") or {}).get("notes", []), *self._lab.remarks]
        remarks += [str(halt)] if halt else []
        if self._best.program.origin == "reference":
            status: RunStatus = "unchanged"
            summary = "No Program was both correct and faster than eager, so model.py is the reference."
            remarks += [self._standings.tally()] * self._settings.uses_llm
        else:
            status, summary = "improved", f"model.py is {self._best.speed:.2f} times as fast as eager."
        return self._save(status, " ".join([summary, *remarks]))

    async def _search_in_time(self) -> Halt | None:
        cap = self._settings.budget.max_time
        left = None if cap is None else max(_SEARCH_SHARE * cap, cap - _FINAL_RESERVE_S) - self._elapsed_s
        deadline = asyncio.timeout(left)
        try:
            if left is None or left > 0:
                async with deadline:
                    await self._search()
                return None
        except Halt as halt:
            return halt
        except TimeoutError:
            if not deadline.expired():
                raise
            self._lab.abandon_search()
        return BudgetSpent(f"The search was ended early to keep within {cap:g} s.")

    async def _search(self) -> None:
        start = None
        if self._settings.search.rules:
            start = self._rules_choice = await Ladder(self._lab).search(self._lab, None)
        # A format-1 Run lacks this race, and must still take its replies on a machine with no GPU.
        with contextlib.suppress(Waiting):
            if start:
                self._rules_choice, self._contributions = await contributions(self._lab, self._lab, start)
        if self._settings.uses_llm:
            await PikeB(self._settings.pike).search(self._lab, start)

    async def _confirm(self) -> None:
        """Judges the leaders again in fresh processes. Their earlier times won a search, so they flatter."""
        self._lab.announce("final judgement")
        best = None
        for _ in range(_FINAL_ATTEMPTS):
            finalists = await self._finalists()
            judged = await self._judge_finally(finalists) if finalists else []
            for finalist in judged:
                if finalist.beats(best) and finalist.beats(None):
                    best = finalist
            if best or all(finalist.verdict.correct for finalist in judged):
                break
        self._best = best or (await self._judge_finally([self._reference]))[0]

    async def _finalists(self) -> list[Program]:
        winners = {item.program.id: item.program for item in self._standings.winners()}
        rules = [program for program in winners.values() if program.origin == "rules"]
        if self._rules_choice and self._rules_choice.program.id in winners:
            rules = [self._rules_choice.program]
        agents = list(filter(self._standings.lacks_guards, winners.values()))
        return rules[:1] + [await self._lab.ship(program) for program in agents[:_AGENT_FINALISTS]]

    async def _judge_finally(self, programs: list[Program]) -> list[Judged]:
        names = [*self._settings.judge.baselines, *(program.id for program in programs)]
        key = "final/" + "+".join(names)
        judged = await self._lab.judge(key, programs, final=True)
        unsure = [
            item.speed for item in judged if item.is_inconclusive and item.program.origin != "reference"
        ]
        if unsure and not any(item.beats(None) for item in judged):
            self._run.journal.forget_judged(key)
            raise Stopped(
                f"A Program ran {max(unsure):.2f} times as fast as eager, but the times were too noisy to "
                "be sure. Resume when the machine is quieter."
            )
        return judged

    def _follow_the_best(self, fresh: list[Judged]) -> None:
        self._standings.add(fresh)
        if (best := self._standings.best_to_ship()) is not self._best:
            self._best = best
            self._save_unfinished()

    def _worth(self) -> str:
        """What `model.py` is worth while the Run is unfinished."""
        text = "model.py is the reference."
        if self._best and self._best.program.origin != "reference":
            text = "model.py is the best Program so far, not yet judged against every baseline."
        leader = next(iter(self._standings.winners()), None)
        if leader and self._standings.lacks_guards(leader.program):
            text += (
                f" An agent's Program at {leader.speed:.2f} times eager's speed awaits the final judgement, "
                "to which `burnish resume --max-queries 0` goes straight."
            )
        return text

    def _save_unfinished(self) -> None:
        self._save("stopped", f"The Run has not finished: it is still going, or was killed. {self._worth()}")

    def _save(self, status: RunStatus, reason: str) -> Result:
        journal = self._run.journal
        program = self._best.program if self._best else self._reference
        verdict = self._best.verdict if self._best else None
        facts: Any = journal.note("facts")
        is_rules_choice = self._rules_choice is not None and self._rules_choice.program.id == program.id
        result = Result(
            journal.problem.name,
            status,
            reason,
            speedup=verdict.speedup if verdict else None,
            queries=self._asker.queries,
            cost_usd=self._asker.cost_usd,
            program=program.id,
            origin=program.origin,
            applied=_applied(program),
            needs_compiler=program.needs_compiler,
            precision=self._settings.judge.precision,
            seed=journal.problem.seed,
            verdict=verdict,
            environment=facts and from_plain(Facts, facts).environment,
            elapsed_s=self._elapsed_s,
            contributions=self._contributions if is_rules_choice else (),
        )
        journal.set_note("elapsed_s", result.elapsed_s)
        self._run.save(result, program.source)
        return result

    @property
    def _elapsed_s(self) -> float:
        return self._crew.clock() - self._began


def _applied(program: Program) -> tuple[str, ...]:
    if program.origin == "agent":
        return (f"an agent's Program ({program.label})",)
    return tuple(text for step, text in DESCRIPTIONS.items() if step in program.steps)
