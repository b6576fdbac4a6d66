"""Optimizes pretrained models on a CPU as live modules, and compares their predictions on real inputs.

Usage: python benchmarks/pretrained.py DIR PHOTO PHOTO SPEECH.wav SPEECH.wav [NAME...]

The first photograph, recording and sentence are the example. The second ones are seen only afterwards.
"""

import copy
import json
import sys
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers as hf
from PIL import Image

import burnish

Case = tuple[torch.nn.Module, list[dict[str, Any]], Callable[[Any, dict[str, Any]], Any]]
"""A model, its calls, and what makes a prediction with it or with its replacement."""


def resnet18(photos: list[Any], _: Any) -> Case:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    labels = timm.data.ImageNetInfo().index_to_description
    return (
        model,
        [{"x": prepare(x)[None]} for x in photos],
        lambda net, call: labels(int(net(**call).argmax())),
    )


def distilbert(*_: Any) -> Case:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, tokenizer = (
        hf.AutoModelForSequenceClassification.from_pretrained(name),
        hf.AutoTokenizer.from_pretrained(name),
    )
    options = {
        "padding": "max_length",
        "max_length": 32,
        "return_token_type_ids": False,
        "return_tensors": "pt",
    }
    reviews = ("A warm, funny film that I would gladly watch again.", "Two wasted hours.")
    calls = [dict(tokenizer(text, **options)) for text in reviews]
    return model, calls, lambda net, call: model.config.id2label[int(net(**call).logits.argmax())]


def gpt2(*_: Any) -> Case:
    name = "openai-community/gpt2"
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"
    texts = ("The days of the week are Monday, Tuesday, Wednesday,", "She poured herself a cup of")
    calls = [
        dict(tokenizer(text, padding="max_length", max_length=32, return_tensors="pt")) for text in texts
    ]

    def next_word(net: Any, call: dict[str, Any]) -> str:
        return tokenizer.decode(net(**call).logits[0, call["attention_mask"].sum() - 1].argmax())

    return model, calls, next_word


def vit_base(photos: list[Any], _: Any) -> Case:
    name = "google/vit-base-patch16-224"
    model, prepare = (
        hf.AutoModelForImageClassification.from_pretrained(name),
        hf.AutoImageProcessor.from_pretrained(name),
    )
    calls = [dict(prepare(x, return_tensors="pt")) for x in photos]
    return model, calls, lambda net, call: model.config.id2label[int(net(**call).logits.argmax())]


def whisper_tiny_encoder(_: Any, recordings: list[Any]) -> Case:
    name = "openai/whisper-tiny"
    whole, processor = (
        hf.AutoModelForSpeechSeq2Seq.from_pretrained(name),
        hf.AutoProcessor.from_pretrained(name),
    )
    calls = [dict(processor(x, sampling_rate=16000, return_tensors="pt")) for x in recordings]

    def transcript(net: Any, call: dict[str, Any]) -> str:
        tokens = whole.generate(encoder_outputs=net(**call), language="en", task="transcribe")
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    return copy.deepcopy(whole.model.encoder), calls, transcript


def detr_resnet_50(photos: list[Any], _: Any) -> Case:
    name = "facebook/detr-resnet-50"
    model, prepare = (
        hf.AutoModelForObjectDetection.from_pretrained(name),
        hf.AutoImageProcessor.from_pretrained(name),
    )
    calls = [dict(prepare(x, size={"height": 320, "width": 320}, return_tensors="pt")) for x in photos]

    def surest_object(net: Any, call: dict[str, Any]) -> list[Any]:
        output = net(**call)
        scores, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)
        box = (320 * output.pred_boxes[0, scores.argmax()]).round().int().tolist()
        return [model.config.id2label[int(labels[scores.argmax()])], box]

    return model, calls, surest_object


CASES = {
    case.__name__: case
    for case in (resnet18, distilbert, gpt2, vit_base, whisper_tiny_encoder, detr_resnet_50)
}


def read_speech(path: str) -> np.ndarray:
    """From 16-bit mono, at 16 kHz."""
    with wave.open(path) as file:
        samples, rate = (
            np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15,
            file.getframerate(),
        )
    return np.interp(np.arange(0, len(samples), rate / 16000), np.arange(len(samples)), samples)


def measure(name: str, case: Case, out: Path) -> dict[str, Any]:
    model, calls, predict = case
    result = burnish.optimize(model.eval(), kwargs=calls[0], out=out / name, baselines=["eager"])
    verdict = burnish.check(result.run, result.run, device="cpu")
    with torch.no_grad():
        ours, theirs = ([predict(net, call) for call in calls] for net in (result.module, model))
    return {
        "model": name,
        "status": result.status,
        "applied": result.applied,
        "speedup": result.speedup and vars(result.speedup["eager"]),
        "check": verdict.status,
        "speedup_in_check": verdict.speedup and vars(verdict.speedup["eager"]),
        "time_ms": verdict.time_ms,
        "relative_error": verdict.relative_error,
        "predictions": ours,
        "same_predictions": ours == theirs,
        "reference_calls": getattr(result.module, "reference_calls", None),
        "elapsed_s": round(result.elapsed_s),
    }


if __name__ == "__main__":
    photos = [Image.open(path).convert("RGB") for path in sys.argv[2:4]]
    recordings = list(map(read_speech, sys.argv[4:6]))
    for name in sys.argv[6:] or CASES:
        print(json.dumps(measure(name, CASES[name](photos, recordings), Path(sys.argv[1]))), flush=True)
