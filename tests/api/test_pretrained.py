"""Real pretrained models, downloaded by name, keep their predictions on real inputs."""

import re
from importlib import metadata

import pytest
import torch

import burnish
from burnish.api.config import settings_from
from burnish.api.opening import Given
from burnish.api.optimize import optimize
from burnish.runs.run import read_problem

pytestmark = pytest.mark.pretrained

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BOW_TIE = 457


def optimized(spec, given, run, machine):
    settings = settings_from({"judge": {"device": "cpu", "baselines": ["eager"]}})
    result = optimize(spec, run, settings, given=given, machine=machine)
    assert result.status in ("improved", "unchanged"), result.reason
    verdict = burnish.check(spec, run, device="cpu")
    assert verdict.correct, verdict.reason
    assert re.match(rf"{re.escape(spec)}@[0-9a-f]{{40}} \(", read_problem(run).made_from)
    return burnish.load(run)


@torch.no_grad()
def test_resnet18_knows_a_photograph(cpu, tmp_path):
    import timm
    from PIL import Image

    fast = optimized("timm:resnet18.a1_in1k", Given(dims=("height=96", "width=96")), tmp_path / "run", cpu)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 96, 96)}
    path = metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg")
    with Image.open(path) as photograph:
        x = timm.data.create_transform(**config)(photograph)[None]
    assert fast(x).argmax() == model(x).argmax() == BOW_TIE
    torch.testing.assert_close(fast(x), model(x), atol=1e-3, rtol=0)


@torch.no_grad()
def test_distilbert_knows_praise_from_blame(cpu, tmp_path):
    import transformers

    fast = optimized(f"hf:{SENTIMENT}", Given(dims=("batch=2", "seq=16")), tmp_path / "run", cpu)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    reviews = ["A warm, funny film that I would gladly watch again.", "Two wasted hours."]
    for padding in ({"padding": "max_length", "max_length": 16}, {"padding": True}):
        inputs = tokenizer(reviews, return_tensors="pt", return_token_type_ids=False, **padding)
        logits = fast(**inputs).logits
        assert [model.config.id2label[x] for x in logits.argmax(1).tolist()] == ["POSITIVE", "NEGATIVE"]
        torch.testing.assert_close(logits, model(**inputs).logits, atol=1e-3, rtol=0)
