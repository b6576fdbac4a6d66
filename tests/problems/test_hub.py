import importlib.util
import json

import pytest
import torch
import transformers
from huggingface_hub import errors

from burnish.core.errors import BurnishError, ProblemError, SetupError, UsageError
from burnish.problems.given.drawing import drawn_calls
from burnish.problems.hub import loading
from burnish.problems.hub.fetching import download
from burnish.problems.hub.naming import HubName, hub_name
from burnish.problems.hub.usual_inputs import usual_inputs

LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
WHISPER = {
    **dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim", "max_target_positions"), 12),
    **dict.fromkeys(("encoder_layers", "decoder_layers", "pad_token_id", "decoder_start_token_id"), 1),
    "vocab_size": 20,
    "max_source_positions": 5,
}
BERT = {**LAYERS, "vocab_size": 20, "max_position_embeddings": 16}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Loading is meant for a worker, which it takes offline."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")


def saved(folder, head, config, dtype=torch.float32, **changes):
    kind = getattr(transformers, head)
    kind(kind.config_class(**config)).to(dtype).save_pretrained(folder)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def load(spec):
    name = hub_name(spec)
    return loading.submodule(loading.load(name, name.folder), name)


def test_the_parts_of_a_name(tmp_path):
    assert hub_name("hf:a/b@refs/pr/1#c.d") == HubName("hf", "a/b", "refs/pr/1", "c.d")
    assert hub_name("hf:a/b@v2#c.d").short == "b-d"
    assert hub_name("notes:1.py") is None
    (folder := tmp_path / "me@work #2").mkdir()
    assert hub_name(f"timm:{folder}#stem") == HubName("timm", str(folder), "", "stem")


@pytest.mark.parametrize(
    ("head", "config", "part", "expected"),
    [
        (
            "BertForTokenClassification",
            BERT,
            "",
            {"input_ids": [1, 16], "token_type_ids": [1, 16], "attention_mask": [1, 16]},
        ),
        ("ViTModel", {**LAYERS, "image_size": 32}, "", {"pixel_values": [1, 3, 32, 32]}),
        ("WhisperModel", WHISPER, "", {"input_features": [1, 80, 10], "decoder_input_ids": [1, 12]}),
        ("WhisperModel", WHISPER, "#encoder", {"input_features": [1, 80, 10]}),
    ],
)
def test_a_checkpoint_runs_on_its_usual_inputs_in_its_own_dtype(tmp_path, head, config, part, expected):
    saved(tmp_path, head, config, torch.bfloat16)
    model = load(f"hf:{tmp_path}{part}")
    (args, kwargs), _ = drawn_calls(model, *usual_inputs(model, tmp_path))[0]
    assert type(model).__name__ == head or part
    assert {name: list(x.shape) for name, x in kwargs.items()} == expected
    assert model(*args, **kwargs)[0].dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("changes", "spec", "words"),
    [
        ({"architectures": ["BertForTokenClassification"]}, "hf:{}", r"classifier\.bias.*#bert\.$"),
        ({"architectures": ["OwnModel"]}, "hf:{}", "runs no code from a checkpoint"),
        ({"hidden_size": 16}, "hf:{}", "cannot be loaded"),
        ({}, "hf:{}#encoder.layers", "no submodule encoder.layers. Name one such as encoder.layer."),
        ({}, "timm:{}", "Name it as hf:"),
    ],
)
def test_a_checkpoint_that_cannot_be_used(tmp_path, changes, spec, words):
    saved(tmp_path, "BertModel", BERT, **changes)
    with pytest.raises((ProblemError, UsageError), match=words):
        load(spec.format(tmp_path))


def test_unknown_inputs_are_asked_for(tmp_path):
    with pytest.raises(UsageError, match=r"--input 'input=float32\["):
        usual_inputs(torch.nn.Linear(2, 2), tmp_path)


@pytest.mark.pretrained
def test_timm_knows_the_default_weights():
    assert loading.timm_repository("resnet18") == "timm/resnet18.a1_in1k"
    with pytest.raises(UsageError, match=r"Did you mean resnet18\.a1_in1k"):
        loading.timm_repository("resnet18.a1_in1")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(SetupError, match=r"pip install 'burnish\[timm\]'"):
        hub_name("timm:resnet18").require_library()


def test_only_one_form_of_the_weights_is_downloaded_from_one_commit(tmp_path, monkeypatch):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}})
    hub = dict.fromkeys(["config.json", "1.safetensors", "2.safetensors", "pytorch_model.bin"], "")
    hub["model.safetensors.index.json"] = index
    (folder := tmp_path / "c0ffee").mkdir()

    def fetch(repository, file, revision):
        assert revision == ("v2" if file == "config.json" else "c0ffee")
        if file not in hub:
            raise errors.LocalEntryNotFoundError("no network")
        (folder / file).write_text(hub[file])
        return folder / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    assert download("a/b", "v2") == folder
    assert {path.name for path in folder.iterdir()} == hub.keys() - {"pytorch_model.bin"}
    hub.clear()
    with pytest.raises(BurnishError, match="cannot be downloaded: no network"):
        download("a/b", "v2")
