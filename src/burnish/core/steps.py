"""The names of the rules' steps, which journals store, and what each means to a user."""

CUDA_GRAPH = "cuda_graph"
INDUCTOR = "inductor"
AUTOCAST = "autocast"
FUSE_CONVOLUTIONS = "fuse_convolutions"

SETTLED_WITHOUT_INDUCTOR = ("fold_constants", "pool_first", "fuse_attention")
"""These add no pass over memory for Inductor to fuse away, so one that has lost is not compiled too."""

DESCRIPTIONS = {
    "fold_constants": "constants folded",
    "fold_norms": "norms folded",
    "pool_first": "pooling moved ahead of 1x1 convolutions",
    "fuse_attention": "fused attention",
    "merge_groups": "grouped 1x1 convolutions made dense",
    "half_precision": "16-bit weights and activations",
    "channels_last": "channels-last",
    FUSE_CONVOLUTIONS: "cuDNN's fused convolutions",
    AUTOCAST: "autocast",
    INDUCTOR: "Inductor",
    CUDA_GRAPH: "CUDA graph",
}
