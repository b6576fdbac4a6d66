import pytest
import torch

from burnish.judge.contract import FLOOR, LARGEST, MEDIAN, NORM, YARDSTICKS, Expected


def expecting(truth, native=None):
    native = truth.float() if native is None else native
    expected = Expected.of(truth, native)
    expected.set_limits(expected.errors(native))
    return expected


def broken(expected, output):
    return {measure for measure, error in expected.errors(output).items() if error > expected.limits[measure]}


@pytest.fixture
def truth():
    return torch.linspace(1, 2, 1000, dtype=torch.float64)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_the_floor_is_relative_at_any_scale(truth, scale):
    expected = expecting(truth * scale)
    assert not broken(expected, (truth * scale * (1 + FLOOR / 2)).float())
    assert broken(expected, (truth * scale * (1 + FLOOR * 2)).float()) == {NORM, LARGEST, MEDIAN}


def test_the_limit_is_a_multiple_of_the_references_own_error(truth):
    expected = expecting(truth, (truth + 1e-3).float())
    assert not broken(expected, (truth - 0.9e-3 * YARDSTICKS).float())
    assert broken(expected, (truth - 1.1e-3 * YARDSTICKS).float()) == {NORM, LARGEST, MEDIAN}


def test_one_bad_element_breaks_only_the_largest(truth):
    output = truth.float()
    output[7] += 3e-4
    assert broken(expecting(truth), output) == {LARGEST}


def test_zeroed_small_values_beside_a_huge_one_break_only_the_median(truth):
    truth[0] = 1e12
    assert broken(expecting(truth), truth.float() * (truth > 2)) == {MEDIAN}


@pytest.mark.parametrize("odd", [torch.nan, torch.inf, -torch.inf, torch.finfo(torch.float32).min])
def test_odd_values_must_stay_in_place_and_hide_no_other_error(truth, odd):
    truth[5] = odd
    expected = expecting(truth)
    assert not broken(expected, truth.float())
    assert any("misplaced" in measure for measure in broken(expected, truth.float().roll(1)))
    assert NORM in broken(expected, torch.where(truth.abs() < 3, truth + 0.1, truth).float())


def test_a_program_may_be_finite_where_only_the_reference_overflows(truth):
    native = truth.float()
    native[5] = torch.inf
    assert not broken(expecting(truth, native), truth.float())


def test_the_cap_holds_unless_the_reference_passes_it_too(truth):
    for native_error, within in [(0.008, False), (0.02, True)]:
        native = (truth * (1 + native_error)).float()
        expected = expecting(truth, native)
        expected.cap_relative_error(expected.errors(native)[NORM])
        assert (not broken(expected, (truth * 1.025).float())) == within


def test_integers_may_differ_only_where_the_reference_is_unstable():
    expected = expecting(torch.tensor([1, 2, 3]), torch.tensor([1, 2, 4]))
    assert not broken(expected, torch.tensor([1, 2, 4]))
    assert broken(expected, torch.tensor([0, 2, 3]))


def test_complex_outputs_are_measured_in_both_parts(truth):
    truth = torch.complex(truth, truth)
    expected = expecting(truth, truth.cfloat())
    assert not broken(expected, truth.cfloat())
    assert broken(expected, truth.cfloat().conj())


def test_an_empty_output_has_no_error():
    assert not broken(expecting(torch.empty(0, 3, dtype=torch.float64)), torch.empty(0, 3))
