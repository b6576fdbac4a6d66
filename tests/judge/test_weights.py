import torch
from torch import nn

from burnish.judge.inputs import Inputs, free_tensors
from burnish.judge.weights import make_trained_like, snapshot


@torch.no_grad()
def test_every_weight_and_statistic_changes_and_the_snapshot_does_not():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.LayerNorm(144)).eval()
    given = snapshot(model)
    make_trained_like(model, Inputs.of([torch.randn(2, 3, 8, 8)]), [True])
    same = [key for key, value in snapshot(model).items() if torch.equal(value, given[key])]
    assert same == ["1.num_batches_tracked"]
    assert not model[1]._forward_pre_hooks


@torch.no_grad()
def test_a_deep_net_that_is_blind_when_fresh_sees_its_input():
    torch.manual_seed(0)
    blocks = [(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(20)]
    model = nn.Sequential(*(layer for block in blocks for layer in block)).eval()
    first, second = torch.randn(2, 4, 8, 8, 8)

    def sensitivity():
        return (model(first) - model(second)).norm() / model(first).norm()

    assert sensitivity() < 1e-5
    make_trained_like(model, Inputs.of([first]), [True])
    assert sensitivity() > 1e-2


@torch.no_grad()
def test_a_model_with_a_fixed_batch_gets_its_statistics_too():
    model = nn.Sequential(nn.Flatten(0), nn.Unflatten(0, (3, 5)), nn.BatchNorm1d(5)).eval()
    x = torch.randn(3, 5)
    make_trained_like(model, Inputs.of([x]), [True])
    torch.testing.assert_close(model[2].running_mean, x.mean(0))


def test_masks_distributions_integers_and_pinned_inputs_are_not_rescaled():
    def draw():
        x = torch.randn(6, 9)
        return Inputs.of([x, (x > 0).float(), x.softmax(1), (9 * x).long(), torch.full((3,), 0.7)])

    assert free_tensors(draw(), draw()) == [True, False, False, False, False]
