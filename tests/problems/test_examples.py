import argparse
import collections

import pytest
import torch
from safetensors.torch import load_file

from burnish.core.errors import UsageError
from burnish.core.problem import EXAMPLES, Bucket
from burnish.problems.examples import resized, store_examples
from burnish.problems.sizes import bucket_sizes


def stored(calls, folder, **more):
    harness, buckets = store_examples(calls, folder, **more)
    exec(harness, names := {})
    assert names.keys() == {"__builtins__", "get_examples"}
    return names["get_examples"](load_file(folder / EXAMPLES)), buckets


def test_calls_come_back_with_their_values_and_strides(tmp_path):
    image = torch.randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    plain = [None, 1, float("-inf"), "it's", (torch.float16,), torch.Size([2]), torch.device("cpu")]
    nested = argparse.Namespace(parts=collections.OrderedDict(ids=torch.arange(3).expand(2, 3)))
    [(args, kwargs)], buckets = stored([((image, plain), {"nested": nested})], tmp_path)
    assert torch.equal(args[0], image) and args[0].stride() == image.stride()
    assert args[1] == plain
    assert type(kwargs["nested"].parts) is collections.OrderedDict
    assert kwargs["nested"].parts["ids"].tolist() == [[0, 1, 2]] * 2
    assert buckets == (Bucket("", (0,)),)


def test_calls_of_one_form_share_a_bucket(tmp_path):
    def call(rows, **kwargs):
        return (torch.randn(rows, 4), torch.randn(7)), kwargs

    calls = [call(1, a=1, b=2), call(8, a=1, b=2), call(1, b=2, a=1), call(8, a=1, b=3)]
    examples, buckets = stored(calls, tmp_path)
    assert buckets == (Bucket("1x4", (0, 2)), Bucket("8x4 #2", (1,)), Bucket("8x4 #3", (3,)))
    assert list(examples[2][1]) == ["a", "b"]
    _, buckets = stored(calls[:3], tmp_path, labels=["batch=1", "batch=8", "again"])
    assert [bucket.label for bucket in buckets] == ["batch=1", "batch=8"]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([((torch.ones(n + 1),), {}) for n in range(33)], "33 different shapes"),
        ([((lambda: 0,), {})], "holds a function"),
        ([((torch.eye(2).to_sparse(),), {})], "dense"),
        ([], "at least one"),
    ],
)
def test_refusals(calls, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        store_examples(calls, tmp_path)


def test_bucket_sizes():
    assert bucket_sizes(3, 20) == [3, 4, 8, 16, 20]
    assert bucket_sizes(1, 4) == [1, 2, 4]
    assert bucket_sizes(5, 5) == [5]
    with pytest.raises(UsageError):
        bucket_sizes(4, 2)


def test_resizing_crops_or_tiles_and_keeps_the_layout():
    assert resized(torch.arange(3), 0, 2).tolist() == [0, 1]
    assert resized(torch.arange(3), -1, 7).tolist() == [0, 1, 2, 0, 1, 2, 0]
    image = torch.randn(1, 3, 4, 4).to(memory_format=torch.channels_last)
    assert resized(image, 0, 5).is_contiguous(memory_format=torch.channels_last)
