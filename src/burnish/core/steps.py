"""The names of the rules' steps, which journals store, and what each means to a user."""

CUDA_GRAPH = "cuda_graph"
INDUCTOR = "inductor"
AUTOCAST = "autocast"

DESCRIPTIONS = {
    "fold_constants": "constants folded",
    "fold_norms": "norms folded",
    "fuse_attention": "fused attention",
    "half_precision": "16-bit weights and activations",
    "channels_last": "channels-last",
    AUTOCAST: "autocast",
    INDUCTOR: "Inductor",
    CUDA_GRAPH: "CUDA graph",
}
