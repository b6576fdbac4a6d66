"""Records the kernels of one call, and launches them all at once from then on."""

from collections.abc import Sequence
from typing import Any

import torch

from burnish.calls.packing import Packing
from burnish.graph.shipped.first_call import FirstCall, Run, Shared
from burnish.graph.shipped.redirect import Redirected
from burnish.graph.shipped.turns import Turns


def graph_room(shared: Shared, device: torch.device) -> int:
    cap = shared.graph_memory_cap
    return (
        torch.cuda.get_device_properties(device).total_memory // 4 if cap is None else cap
    ) - shared.graph_memory


def record(run: Run, static: Sequence[Any], device: torch.device, graph: Any) -> tuple[Any, int]:
    """The recorded call's result, and the bytes that the graph keeps to itself."""
    with torch.cuda.device(device):
        # Streams come from a small pool for each priority, and another thread's work must not be recorded.
        stream = torch.cuda.Stream(priority=-1)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                run(*static)
        # A failed capture would leave its stream as the current one.
        with (
            torch.cuda.stream(stream),
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            before = torch.cuda.memory_reserved()
            return run(*static), max(1, torch.cuda.memory_reserved() - before)


def in_cuda_graph(run: Run, call: FirstCall, device: torch.device) -> Run:
    """Past the model's cap on memory for graphs, `run` stays as it is."""
    if graph_room(call.shared, device) <= 0:
        return run
    static, graph = call.copies(), torch.cuda.CUDAGraph()
    result, size = record(run, static, device, graph)
    if (size := size + sum(x.nbytes for x in static)) > graph_room(call.shared, device):
        return run
    call.shared.graph_memory += size
    packing, turns = Packing(result), Turns(device)
    inputs, outputs = [x.copy_ for x in static], [x.clone for x in packing.take(result)]

    def replay(*tensors: torch.Tensor) -> Any:
        with turns.lock:
            turns.follow_stream()
            for i, copy_in in enumerate(inputs):
                copy_in(tensors[i])
            graph.replay()
            return packing.pack([copy_out() for copy_out in outputs])

    vars(replay)["recorded"] = run  # Owns the weights that the graph reads.
    return replay


def without_copies(
    run: Run, call: FirstCall, device: torch.device, read: Sequence[int], out: list[torch.Tensor]
) -> Run:
    """A CUDA graph that reads the tensors at `read` where they lie, and writes fresh results like `out`."""
    if graph_room(call.shared, device) <= 0:
        return run
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    static = [x.contiguous() if i in read else x for i, x in enumerate(call.copies())]
    inputs = [(i, x.copy_) for i, x in enumerate(static) if i not in read]
    result, size = record(run, [*static, out] if out else static, device, graph)
    if (size := size + sum(static[i].nbytes for i, _ in inputs)) > graph_room(call.shared, device):
        return run
    try:
        launch = Redirected(graph, [*out, *(static[i] for i in read)]).launch
    except (OSError, AttributeError):
        del graph, result
        return in_cuda_graph(run, call, device)
    call.shared.graph_memory += size
    packing, turns, address = Packing(result), Turns(device), torch.Tensor.data_ptr
    results = packing.take(result)
    places = [next(i for i, x in enumerate(results) if address(x) == address(memory)) for memory in out]
    others = [(i, x.clone) for i, x in enumerate(results) if i not in places]
    order = [[*places, *(i for i, _ in others)].index(i) for i in range(len(results))]
    is_small, is_in_order = sum(x.nbytes for x in out) <= 2**20, not others and order == sorted(order)
    # What fresh results are like. A large one must not keep the recorded call's memory.
    blanks = [
        results[i].clone() if is_small else results[i].new_empty(()).expand_as(results[i]) for i in places
    ]
    ahead: dict[Any, list[torch.Tensor]] = {}

    def replay(*given: torch.Tensor) -> Any:
        with turns.lock:
            turns.follow_stream()
            setting = turns.handle, torch.is_inference_mode_enabled()
            tensors = ahead.pop(setting, None) or [
                torch.empty_like(blank, memory_format=torch.contiguous_format) for blank in blanks
            ]
            for i in read:
                x = given[i]
                if x.data_ptr() % 16 or not x.is_contiguous() or x.get_device() != turns.device:
                    x = x.to(device, copy=True, memory_format=torch.contiguous_format)
                tensors.append(x)
            for i, copy_in in inputs:
                copy_in(given[i])
            launch(tuple(map(address, tensors)), turns.handle)
            if is_small:  # The next call's results get their memory while the GPU works.
                ahead.clear()
                ahead[setting] = list(map(torch.empty_like, blanks))
            if not is_in_order:
                tensors[len(blanks) :] = [copy_out() for _, copy_out in others]
                tensors = [tensors[i] for i in order]
            return packing.pack(tensors)

    vars(replay)["recorded"] = run
    return replay
