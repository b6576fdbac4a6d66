import pytest
import torch

from burnish.judge.poison import filled_at_birth
from burnish.judge.tampering import Seals


def test_new_tensors_are_filled_only_meanwhile():
    seals, x = Seals(tuple), torch.ones(4)
    with filled_at_birth(0xFF, "cpu"):
        kept = torch.empty_like
        made = [torch.empty(4), torch.empty_like(x), x.new_empty(4), torch.empty_strided((4,), (1,))]
        assert torch.equal(torch.empty(4, out=x), torch.ones(4))
    assert all(tensor.isnan().all() for tensor in made)
    assert seals.broken() is None
    with torch.device("meta"):
        assert torch.empty(1).is_meta
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.UntypedStorage, "fill_", pytest.fail)
        assert kept(x).shape == x.shape
