"""Long texts that share most of their lines, as prompts and Programs do, stored as runs of one list."""

_WORTH_A_RUN = 16
"""A shorter line takes less room when it is stored again."""


class Texts:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.runs: list[list[int]] = []
        """For each text: the start and the length of a run of `lines`, then of the next."""
        self._first: dict[str, int] = {}
        self._numbers: dict[str, int] = {}

    def add(self, text: str) -> int:
        """Its position in `runs`."""
        if text not in self._numbers:
            self._numbers[text] = len(self.runs)
            self.runs.append(self._encode(text))
        return self._numbers[text]

    def _encode(self, text: str) -> list[int]:
        lines, runs, at = self.lines, [], -1
        for line in text.split("\n"):
            if 0 <= at < len(lines) and lines[at] == line:
                index = at
            elif line not in self._first or (at == len(lines) and len(line) < _WORTH_A_RUN):
                index = len(lines)
                lines.append(line)
                self._first.setdefault(line, index)
            else:
                index = self._first[line]
            if index != at:
                runs += [index, 0]
            runs[-1] += 1
            at = index + 1
        return runs
