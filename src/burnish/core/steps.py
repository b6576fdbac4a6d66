"""The names of the rules' steps, which journals store, and what each means to a user."""

CUDA_GRAPH = "cuda_graph"
INDUCTOR = "inductor"
AUTOCAST = "autocast"
FUSE_CONVOLUTIONS = "fuse_convolutions"

DESCRIPTIONS = {
    "fold_constants": "constants folded",
    "fold_norms": "norms folded",
    "pool_first": "pooling moved ahead of 1x1 convolutions",
    "fuse_attention": "fused attention",
    "half_precision": "16-bit weights and activations",
    "channels_last": "channels-last",
    FUSE_CONVOLUTIONS: "cuDNN's fused convolutions",
    AUTOCAST: "autocast",
    INDUCTOR: "Inductor",
    CUDA_GRAPH: "CUDA graph",
}
