"""The papers' own checks, which `JudgeSettings.protocol` puts in the accuracy contract's place."""

from dataclasses import dataclass

from burnish.core.settings import ProtocolName


@dataclass(frozen=True)
class PaperCheck:
    paper: str
    draws: int
    tolerance: float
    """Both `atol` and `rtol` of `torch.allclose`."""
    half_tolerance: float
    """For a 16-bit output, and for any output under a 16-bit precision."""
    training: bool

    def __str__(self) -> str:
        half = f" ({self.half_tolerance:g} in 16 bits)" * (self.half_tolerance != self.tolerance)
        return (
            f"{self.paper}'s check, which is looser than the accuracy contract: allclose at "
            f"{self.tolerance:g}{half} on {self.draws} input{'s' * (self.draws > 1)} and one set of weights, "
            f"in {'training' if self.training else 'eval'} mode"
        )


PAPER_CHECKS: dict[ProtocolName, PaperCheck] = {
    "pike": PaperCheck("PIKE", draws=1, tolerance=1e-2, half_tolerance=1e-2, training=False),
    "kernelbench": PaperCheck("KernelBench", draws=5, tolerance=1e-4, half_tolerance=1e-2, training=True),
}
