"""The Verdict of a Program that is correct: its times beside the baselines'."""

import statistics

from burnish.core.verdict import Baseline, Ratio, Verdict
from burnish.judge.entrant import Entrant
from burnish.judge.heats import too_fast
from burnish.judge.timing import Times


def verdict_of(entrant: Entrant, times: Times, members: dict[str, list[Entrant]]) -> Verdict:
    median = {other: statistics.median(rounds) for other, rounds in times.items()}
    speedup, baselines, notes = {}, {}, []
    for name, tried in members.items():
        outcomes = {m.program.label: m.failure.reason if m.failure else f"{median[m]:.4g} ms" for m in tried}
        if best := min((m for m in tried if m.failure is None), key=median.__getitem__, default=None):
            speedup[name] = Ratio.of(times[best], times[entrant])
            baselines[name] = Baseline(best.program.label, median[best], best.peak_bytes, outcomes)
            if name != "eager" and all(m.failure for m in tried if m.program.needs_compiler):
                notes.append(f"No compiled member of {name} passed the probes, so it is a weak opponent.")
        else:
            notes.append(f"The baseline {name} could not be measured. {' '.join(outcomes.values())}")
    if entrant in too_fast(times, members["eager"][0]):
        notes.append(
            f"Its time is below the {entrant.floor_ms:.3g} ms that moving the inputs, outputs and weights "
            "takes, also when measured again. It can be right only if it needs just a part of them."
        )
    return entrant.verdict(
        "correct",
        f"The Program passed {entrant.test}.",
        notes,
        time_ms=median[entrant],
        rounds_ms=tuple(times[entrant]),
        speedup=speedup,
        baselines=baselines,
    )
