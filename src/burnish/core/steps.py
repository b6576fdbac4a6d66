"""The names of the rules' steps, which journals store, and what each means to a user."""

Plan = tuple[str, ...]

CUDA_GRAPH = "cuda_graph"
INDUCTOR = "inductor"
AUTOCAST = "autocast"
HALF_PRECISION = "half_precision"
MIXED_PRECISION = "mixed_precision"
TF32 = "tf32"
CHANNELS_LAST = "channels_last"
FUSE_CONVOLUTIONS = "fuse_convolutions"
CUDNN_SEARCH = "cudnn_search"
KERNELS = "kernels"
PARALLEL_STREAMS = "parallel_streams"
WHOLE_MODEL = "whole_model"
"""Where some submodules are captured, the wrappers go around the model instead of around each of them."""
STITCHED = "stitched"
"""No rule's step: it marks a Program of the rules in which some Regions are the agents'."""

SETTLED_WITHOUT_INDUCTOR = ("fold_constants", "pool_first", "fuse_attention")
"""These add no pass over memory for Inductor to fuse away, so one that has lost is not compiled too."""

WITH_KERNELS = (KERNELS, TF32, PARALLEL_STREAMS)
INSTEAD_OF_KERNELS = (CHANNELS_LAST, FUSE_CONVOLUTIONS, CUDNN_SEARCH, AUTOCAST, INDUCTOR, WHOLE_MODEL)
ADDING_WORK = ("merge_groups", "compose_linears", "merge_siblings", "split_joined_inputs")
"""These trade one kind of work for another, so kernels are measured without them too."""

GROUPS = {
    "launch overhead": {CUDA_GRAPH: "CUDA graph", WHOLE_MODEL: "the model wrapped as a whole"},
    "rewrites": {
        "fold_constants": "constants folded",
        "drop_idle_work": "idle work removed",
        "name_scans": "looped recurrences made one op",
        "fold_norms": "norms folded",
        "name_activations": "written-out activations made one op",
        "pool_first": "pooling moved ahead of 1x1 convolutions",
        "fuse_attention": "fused attention",
        "name_linears": "addmm made a linear layer",
        "name_norms": "written-out RMS norms made one op",
        "simplify_masks": "attention masks simplified",
        "slice_first": "only the rows that are read computed",
        "real_rotations": "complex rotations made real",
        "batch_groups": "grouped token mixing made a batched product",
        "merge_groups": "grouped 1x1 convolutions made dense",
        "fold_shuffles": "channel shuffles folded into weights",
        "compose_linears": "consecutive linear maps composed",
        "merge_siblings": "sibling layers merged",
        "split_joined_inputs": "concatenated inputs read in place",
        "order_einsums": "einsums reordered",
        CHANNELS_LAST: "channels-last",
    },
    "precision": {
        HALF_PRECISION: "16-bit weights and activations",
        MIXED_PRECISION: "16 bits where the values fit",
        AUTOCAST: "autocast",
    },
    "kernels": {
        FUSE_CONVOLUTIONS: "cuDNN's fused convolutions",
        CUDNN_SEARCH: "cuDNN's algorithms measured",
        KERNELS: "a measured kernel for each Region",
        TF32: "TF32 in those kernels",
        PARALLEL_STREAMS: "independent branches on parallel streams",
        INDUCTOR: "Inductor",
    },
}
"""In the order in which their gains are measured: until launches stop dominating, no other gain shows."""

DESCRIPTIONS = {step: text for steps in GROUPS.values() for step, text in steps.items()}
