"""The loop structure of a kernel, whatever its language."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Nest:
    """A function or a loop."""

    title: str
    line: int | None
    work: Counter[str] = field(default_factory=Counter)
    """What its own body does, without the loops in it. Each is counted as often as it is written."""
    loops: list["Nest"] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return max((1 + loop.depth for loop in self.loops), default=0)


def counting(variable: str, start: str, stop: str, step: str, known: dict[str, int]) -> str:
    """In words, a loop that ends before `stop`. `known` gives the values of constants."""
    words = f"{variable} from {start} to {stop}, step {step}"
    try:
        first, end, stride = (known[text] if text in known else int(text) for text in (start, stop, step))
        return f"{words} ({len(range(first, end, stride))} trips)"
    except (ValueError, OverflowError):
        return words
