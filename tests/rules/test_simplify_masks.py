import pytest
import torch
import torch.nn.functional as F

from tests.rules.cases import Case, Draw, Rewritten, assert_stays, seeds


def attending(draw, mask_of, **parts):
    """`mask_of` takes the model, the padding, and indices of the batch, the queries and the keys."""
    batch, queries, keys = draw.sizes(3, 3, 6)

    def forward(m, q, k, padding):
        places = torch.arange(batch).view(-1, 1, 1, 1), torch.arange(queries)[:, None], torch.arange(keys)
        return F.scaled_dot_product_attention(q, k, k, mask_of(m, padding, *places))

    padding = torch.arange(keys) >= torch.arange(batch)[:, None]
    return Case(forward, draw.tensor(batch, 2, queries, 4), draw.tensor(batch, 2, keys, 4), padding, **parts)


@pytest.mark.parametrize("seed", seeds)
def test_only_what_hides_a_key_is_left(seed):
    masks = [
        lambda m, p, b, i, j: (i >= 0).expand(len(p), 1, -1, len(j)),
        lambda m, p, b, i, j: (j <= i) & (i >= 0),
        lambda m, p, b, i, j: ((i >= 0) & p[b, j]).expand(-1, 2, -1, -1),
        lambda m, p, b, i, j: (j <= i) & p[b, j],
    ]
    draw = Draw(seed)
    result = Rewritten([attending(draw, mask) for mask in masks], "fold_constants", "simplify_masks")
    plain, causal, padded, _ = (node.args[3:] for node in result.calls("scaled_dot_product_attention"))
    assert (plain, causal) == ((None, 0, False), (None, 0, True))
    assert padded[0].meta["val"].shape[1:3] == (1, 1)
    assert (result.count("index"), result.count("__and__")) == (0, 1)


def test_other_masks_stay():
    masks = [
        lambda m, p, b, i, j: j < i + 2,
        lambda m, p, b, i, j: (j <= i) | p[b, j],
        lambda m, p, b, i, j: p[b, j.flip(0)],
        lambda m, p, b, i, j: p[b * 0, j],
        lambda m, p, b, i, j: (j <= i).double(),
        lambda m, p, b, i, j: j <= i + m.shift.round(),  # A checkpoint decides whether it is causal.
    ]
    draw = Draw(0)
    assert_stays("simplify_masks", *(attending(draw, mask, shift=torch.zeros(())) for mask in masks))
