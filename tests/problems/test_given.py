import argparse

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from burnish.core.errors import UsageError
from burnish.problems.given.drawing import drawn_calls
from burnish.problems.given.saved import saved_calls, saved_weights
from burnish.problems.given.syntax import combinations, parse_dims, parse_inputs

X, Y = torch.arange(4), torch.ones(4)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(50, 4)

    def forward(self, input_ids, attention_mask=None, token_type_ids=None, position_ids=None, scale=None):
        pass


def draw(*inputs, dims=(), model=None):
    return drawn_calls(model or Text(), parse_inputs(inputs), parse_dims(dims))


def test_dims_combine_and_labels_name_those_that_vary():
    sizes = combinations(parse_dims(["batch = 8, 1", "width=3", "seq=24..64"]))
    assert list(sizes)[:4] == ["batch=8, seq=24", "batch=8, seq=32", "batch=8, seq=64", "batch=1, seq=24"]
    assert sizes["batch=1, seq=64"] == {"batch": 1, "width": 3, "seq": 64}


def test_values_follow_from_names_and_ranges():
    names = ("ids", "attention_mask", "token_type_ids", "position_ids")
    inputs = [*(f"{name}=int64[2, seq]" for name in names), "scale=torch.half[99]:-3..-2.5"]
    calls, labels = draw(*inputs, dims=["seq=200,8"])
    ((ids,), named), ((other,), _) = calls[:2]
    assert labels == ["seq=200", "seq=200", "seq=8", "seq=8"]
    assert (ids.shape, ids.min(), ids.max()) == ((2, 200), 0, 49)
    assert not ids.equal(other) and ids.equal(draw(*inputs, dims=["seq=200"])[0][0][0][0])
    assert named["attention_mask"].all() and not named["token_type_ids"].any()
    assert named["position_ids"][1].equal(torch.arange(200))
    assert named["scale"].dtype == torch.half and -3 <= named["scale"].min() < named["scale"].max() <= -2.5


@pytest.mark.parametrize(
    ("inputs", "dims", "words"),
    [
        ("x", "", "NAME=DTYPE"),
        ("x=int[2]", "", "one of float32"),
        ("x=float32[0]", "", "above 0"),
        ("x=float32[2]:3..1", "", "least value"),
        ("x=uint8[2]:0..256", "", "values of uint8"),
        ("x=bool[2] x=bool[2]", "", "x twice"),
        ("x=float32[n]", "", "--dim n="),
        ("x=float32[n]", "n=1 m=2", "No input has the dim m"),
        ("x=float32[n]", "n=8..2", "must rise"),
        ("x=float32[n]", "n=1-8", "NAME=SIZES"),
        ("x=float32[n,m]", "n=1..64 m=1..64", "49 shapes"),
        ("input_ids=int64[2] atention_mask=int64[2]", "", r"forward\(input_ids, attention_mask"),
    ],
)
def test_a_bad_declaration_is_explained(inputs, dims, words):
    with pytest.raises(UsageError, match=words):
        draw(*inputs.split(), dims=dims.split())


def test_integers_need_a_range_where_there_is_no_vocabulary():
    with pytest.raises(UsageError, match=r"--input 'x=int64\[2\]:0..999'"):
        draw("x=int64[2]", model=nn.ReLU())


@pytest.mark.parametrize(
    ("saved", "model", "calls"),
    [
        (X, Text(), [((X,), {})]),
        ((X, Y), Text(), [((X, Y), {})]),
        ({"scale": 2, "input_ids": X}, Text(), [((), {"scale": 2, "input_ids": X})]),
        ([(X,), {"input_ids": Y}], Text(), [((X,), {}), ((), {"input_ids": Y})]),
        ([X, Y], nn.ReLU(), [((X,), {}), ((Y,), {})]),
        ([X, Y], nn.Bilinear(1, 1, 1), [((X, Y), {})]),
    ],
)
def test_calls_saved_by_torch(tmp_path, saved, model, calls):
    torch.save(saved, path := tmp_path / "calls.pt")
    torch.testing.assert_close(saved_calls(path, model), calls)


def test_a_saved_name_that_forward_lacks_goes_to_its_kwargs(tmp_path):
    class Lenient(Text):
        def forward(self, input_ids, attention_mask=None, **kwargs):
            pass

    call = {"input_ids": X, "token_type_ids": X, "attention_mask": Y}
    torch.save([call], path := tmp_path / "calls.pt")
    torch.testing.assert_close(saved_calls(path, Lenient()), [((), call)])
    more = {name: x.clone() for name, x in {**call, "offsets": X}.items()}
    save_file(more, unordered := tmp_path / "call.safetensors")
    torch.testing.assert_close(saved_calls(unordered, Lenient()), [((), more)])
    with pytest.raises(UsageError, match="do not fit forward"):
        draw("input_ids=int64[4]", "atention_mask=int64[4]", model=Lenient())
    torch.save({"input_ids": X, "offsets": X}, path)
    with pytest.raises(UsageError, match="do not fit forward"):
        saved_calls(path, Text())


def test_calls_saved_as_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", X.numpy(), scale=Y.numpy())
    save_file({"scale": Y, "ids": X}, tmp_path / "a.safetensors")
    for path in tmp_path.iterdir():
        torch.testing.assert_close(saved_calls(path, Text()), [((X,), {"scale": Y})])


@pytest.mark.parametrize(
    ("read", "saved", "words"),
    [
        (saved_calls, [X, Y], "one call or several"),
        (saved_calls, [], "holds no call"),
        (saved_calls, argparse.Namespace(), "holds a argparse.Namespace, and loading that could run code"),
        (saved_weights, nn.ReLU(), r"such as model.state_dict\(\)"),
        (saved_weights, {"epoch": 3}, "holds no state_dict"),
        (saved_weights, b"version https://git-lfs", "cannot be read"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, read, saved, words):
    torch.save(saved, path := tmp_path / "file.pt")
    if isinstance(saved, bytes):
        path.write_bytes(saved)
    with pytest.raises(UsageError, match=words):
        read(path, Text())


@pytest.mark.parametrize(
    "saved",
    [
        {"words.weight": Y},
        {"epoch": 3, "state_dict": {"module._orig_mod.words.weight": Y}},
        {"body.text.words.weight": Y, "head.weight": X},
    ],
)
def test_weights_are_found_inside_a_checkpoint(tmp_path, saved):
    torch.save(saved, path := tmp_path / "weights.pth")
    torch.testing.assert_close(saved_weights(path, Text(), "body.text"), {"words.weight": Y})


def test_unordered_names_that_forward_lacks_are_refused(tmp_path):
    save_file({"source": X, "gain": Y}, path := tmp_path / "a.safetensors")
    with pytest.raises(UsageError, match="no arguments named gain, source"):
        saved_calls(path, Text())
