"""The table of rewrites."""

from collections.abc import Callable
from functools import partial

import torch

from burnish.core.steps import FUSE_CONVOLUTIONS
from burnish.graph.graph import Graph
from burnish.rules.channels_last import channels_last
from burnish.rules.fold_constants import fold_constants
from burnish.rules.fold_norms import fold_norms
from burnish.rules.fuse_attention import fuse_attention
from burnish.rules.fuse_convolutions import fuse_convolutions
from burnish.rules.half_precision import half_precision
from burnish.rules.merge_groups import merge_groups
from burnish.rules.pool_first import pool_first

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def rewrites(precision: str) -> dict[str, Callable[[Graph], bool]]:
    """In the order in which they are applied. Each changes the graph in place, and says whether it did."""
    dtype = DTYPES.get(precision)
    return {
        "fold_constants": fold_constants,
        "fold_norms": fold_norms,
        "pool_first": pool_first,
        "fuse_attention": fuse_attention,
        "merge_groups": merge_groups,
        **({"half_precision": partial(half_precision, dtype=dtype)} if dtype else {}),
        "channels_last": channels_last,
        FUSE_CONVOLUTIONS: fuse_convolutions,
    }
