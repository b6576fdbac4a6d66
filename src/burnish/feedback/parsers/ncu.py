"""Reads Nsight Compute's details page, as CSV in base units."""

import csv
import re
from dataclasses import dataclass, field

_HEADER = '"ID","Process ID"'
_NUMBER = re.compile(r"-?[\d,]+(\.\d+)?")


@dataclass(frozen=True)
class Advice:
    rule: str
    text: str
    gain: float | None = None
    """In percent: of the kernel's time if `is_overall`, else of one hardware unit's efficiency."""
    is_overall: bool = False


@dataclass
class Launch:
    kernel: str
    grid: str
    block: str
    figures: dict[tuple[str, str], float] = field(default_factory=dict)
    """By name and unit."""
    advice: list[Advice] = field(default_factory=list)
    """Those with an estimated gain first."""

    @property
    def duration_ns(self) -> float:
        return self.figures.get(("Duration", "ns"), 0.0)


def launches(output: str) -> list[Launch]:
    """The Program's own output may lie around the table, and a deadline may have cut it short."""
    lines = [line for line in output[max(0, output.find(_HEADER)) :].split("\n") if line.startswith('"')]
    found: dict[str, Launch] = {}
    for row in csv.DictReader(lines if _HEADER in output else ()):
        if row.get("Metric Value") is None:
            continue
        launch = found.setdefault(row["ID"], Launch(row["Kernel Name"], row["Grid Size"], row["Block Size"]))
        if (value := _number(row["Metric Value"])) is not None:
            launch.figures[row["Metric Name"], row["Metric Unit"].replace("nsecond", "ns")] = value
        elif (text := row.get("Rule Description")) and (
            row["Rule Type"] == "OPT" or row["Rule Name"] == "SOLBottleneck"
        ):
            gain, is_overall = (
                _number(row.get("Estimated Speedup")),
                row.get("Estimated Speedup Type") == "global",
            )
            launch.advice.append(Advice(row["Rule Name"], text, gain, is_overall))
    for launch in found.values():
        launch.advice.sort(
            key=lambda advice: (advice.gain is None, not advice.is_overall, -(advice.gain or 0))
        )
    return list(found.values())


def errors(output: str) -> list[str]:
    return re.findall(r"^==ERROR== (.*)", output, re.MULTILINE)


def _number(text: str | None) -> float | None:
    return float(text.replace(",", "")) if text and _NUMBER.fullmatch(text) else None
