"""Runs in a worker: the inputs that a pretrained model's tokenizer or processor would give it."""

import inspect
import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from burnish.core.errors import UsageError
from burnish.problems.given.syntax import Input
from burnish.problems.hub.fetching import PREPROCESSOR

_SIZES = {"batch": 1, "seq": 128, "decoder_seq": 32, "samples": 16000}
_IMAGE_SIZE = 224


def usual_inputs(model: nn.Module, folder: Path) -> tuple[list[Input], dict[str, list[int]]]:
    """With a size for each of their dims."""
    takes = list(inspect.signature(model.forward).parameters)
    floats = next((x.dtype for x in model.parameters() if x.is_floating_point()), torch.float32)
    dtype, config = str(floats).removeprefix("torch."), getattr(model, "config", None)
    sizes = dict(_SIZES)
    inputs: list[Input] = []
    if timm_config := getattr(model, "pretrained_cfg", None):
        channels, sizes["height"], sizes["width"] = timm_config["input_size"]
        inputs = [Input(takes[0], dtype, ("batch", channels, "height", "width"))]
    elif config is not None:
        main = [
            name for name in takes if name in ("input_ids", "pixel_values", "input_features", "input_values")
        ]
        # A language model that can also be shown images works without them. CLIP needs both.
        if "input_ids" in main and hasattr(model, "generate"):
            main = ["input_ids"]
        if "input_ids" in main:
            text = config.get_text_config()
            # RoBERTa's positions start at 2.
            sizes["seq"] = min(sizes["seq"], _positions(text) - 2 * (text.model_type.endswith("roberta")))
            inputs += _text(text, takes)
        if "pixel_values" in main:
            vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
            sizes["height"], sizes["width"] = _image_size(vision, folder)
            inputs += _images(vision, takes, dtype)
        inputs += _audio(config, main, dtype)
        if inputs and "decoder_input_ids" in takes and config.is_encoder_decoder:
            text = config.get_text_config(decoder=True)
            sizes["decoder_seq"] = min(sizes["decoder_seq"], _positions(text))
            inputs.append(Input("decoder_input_ids", "int64", ("batch", "decoder_seq"), _ids(text)))
    if not inputs:
        raise UsageError(
            f"Burnish cannot tell what {type(model).__name__}.forward({', '.join(takes)}) takes. "
            f"Describe it, as in --input '{(takes or ['x'])[0]}={dtype}[1,128,768]', or give --examples FILE."
        )
    return inputs, {size: [sizes[size]] for x in inputs for size in x.shape if isinstance(size, str)}


def _text(config: Any, takes: list[str]) -> list[Input]:
    names = ["token_type_ids"] * (getattr(config, "type_vocab_size", 0) > 1) + ["attention_mask"]
    return [
        Input("input_ids", "int64", ("batch", "seq"), _ids(config)),
        *(Input(name, "int64", ("batch", "seq")) for name in names if name in takes),
    ]


def _images(config: Any, takes: list[str], dtype: str) -> list[Input]:
    frames = (config.num_frames,) if getattr(config, "num_frames", None) else ()
    shape = ("batch", *frames, getattr(config, "num_channels", 3), "height", "width")
    mask = [Input("pixel_mask", "int64", ("batch", "height", "width"))] * ("pixel_mask" in takes)
    return [Input("pixel_values", dtype, shape), *mask]


def _audio(config: Any, main: list[str], dtype: str) -> list[Input]:
    bins = getattr(config, "num_mel_bins", None)
    if "input_features" in main and bins and hasattr(config, "max_source_positions"):
        return [Input("input_features", dtype, ("batch", bins, 2 * config.max_source_positions))]
    if "input_values" in main:
        return [
            Input("input_values", dtype, ("batch", config.max_length, bins) if bins else ("batch", "samples"))
        ]
    return []


def _ids(config: Any) -> tuple[int, int] | None:
    return (0, config.vocab_size - 1) if getattr(config, "vocab_size", None) else None


def _positions(config: Any) -> int:
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_target_positions"))
    return next((limit for limit in limits if limit and limit > 0), _SIZES["seq"] + 2)


def _image_size(config: Any, folder: Path) -> tuple[int, int]:
    """The processor knows best: DINOv2's config says 518, and its images are cropped to 224."""
    path = folder / PREPROCESSOR
    processor = json.loads(path.read_bytes()) if path.exists() else {}
    cropped = processor.get("do_center_crop") and processor.get("crop_size")
    size: Any = cropped or processor.get("size") or getattr(config, "image_size", None) or _IMAGE_SIZE
    if isinstance(size, dict):
        edge = size.get("shortest_edge") or size.get("longest_edge") or _IMAGE_SIZE
        return size.get("height") or edge, size.get("width") or edge
    return (size, size) if isinstance(size, int) else (size[0], size[1])
