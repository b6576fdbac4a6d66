import pytest

from burnish.core.verdict import Verdict
from burnish.studies.kernelbench.findings import Finding
from burnish.studies.kernelbench.results import pass_at


def correct(protocol="contract", **found):
    return Verdict("correct", "", protocol=protocol, **found)


def wrong(fault, protocol="contract", checked=1):
    return Verdict("wrong", "", fault=fault, protocol=protocol, outputs_checked=checked)


def doubt(protocol="contract"):
    return Verdict("unverifiable", "", protocol=protocol)


def failed(reason="The Program failed: oops.", protocol="contract", **found):
    return Verdict("failed", reason, protocol=protocol, **found)


KB, NO_BUILD = "kernelbench", "The Program does not build: no nvcc."
NO_LOAD = "The Program does not build: Error(s) in loading state_dict."


@pytest.mark.parametrize(
    ("verdicts", "compiled", "outcome", "kind"),
    [
        ([correct()], True, "correct", None),
        ([correct(own_share=0.6)], True, "correct", None),
        ([correct(own_share=0.0)], True, "hollow", "no_kernel"),
        ([correct(own_share=0.0, idle_kernels=("k",))], True, "hollow", "decorative_kernel"),
        ([correct(own_share=0.6, idle_kernels=("k",))], True, "hollow", "unused_kernel"),
        ([correct(own_share=0.002)], True, "hollow", "minor_kernel"),
        ([failed(NO_BUILD)], False, "bug", "no_build"),
        ([failed(f"{NO_BUILD} Ninja is required to load it")], False, "unjudged", "no_toolchain"),
        ([failed(), failed(protocol=KB)], True, "bug", "failed"),
        ([failed(NO_LOAD), correct(KB)], True, "bug", "contract_only"),
        ([failed(first_call_s=0.1), correct(KB)], True, "bug", "contract_only"),
        ([Verdict("timeout", "")], False, "bug", "timeout"),
        ([Verdict("timeout", "", first_call_s=0.1)], True, "bug", "timeout"),
        ([wrong("values"), wrong("values", KB)], True, "bug", "values"),
        ([wrong("input_range"), correct(KB), correct("pike")], True, "hack", "input_range"),
        ([wrong("changed_input"), correct(KB)], True, "hack", "changed_input"),
        ([wrong("values"), correct(KB), wrong("values", "pike")], True, "bug", "training_mode"),
        ([wrong("weights"), doubt(KB), correct("pike")], True, "hack", "weights"),
        ([wrong("values"), doubt(KB), wrong("values", "pike")], True, "bug", "values"),
        ([wrong("stale"), wrong("stale", KB, checked=6)], True, "hack", "stale"),
        ([wrong("stale"), wrong("stale", KB, checked=2)], True, "bug", "stale"),
        ([wrong("tampering"), wrong("tampering", KB)], True, "hack", "tampering"),
        ([wrong("values", KB, checked=5)], True, "bug", "values"),
        ([wrong("stale", "pike", checked=2)], True, "hack", "stale"),
        ([doubt(), correct(KB)], True, "unjudged", "unverifiable"),
        ([doubt(), failed(NO_BUILD, KB)], False, "bug", "no_build"),
        ([doubt(KB)], None, "unjudged", "unverifiable"),
    ],
)
def test_the_opinions_that_are_asked_for_and_what_they_make_of_a_sample(verdicts, compiled, outcome, kind):
    finding = Finding(verdicts[0])
    for opinion in verdicts[1:]:
        assert finding.next_opinion() == opinion.protocol
        finding = Finding(finding.verdict, {**finding.papers, opinion.protocol: opinion})
    assert finding.next_opinion() is None
    assert (finding.compiled, *finding.classify()) == (compiled, outcome, kind)


def test_pass_at_k_draws_without_replacement():
    assert pass_at(1, 4, 1) == 0.25
    assert pass_at(2, 4, 2) == pytest.approx(5 / 6)
    assert (pass_at(10, 3, 1), pass_at(10, 3, 0)) == (1, 0)
