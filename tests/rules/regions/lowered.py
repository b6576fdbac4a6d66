"""Programs with kernels, run on a CPU with each kernel's twin in its place, or for real on a GPU."""

import json
import random

from torch import Tensor
from torch.utils._pytree import tree_map_only

from burnish.core.plain import from_plain
from burnish.core.region import Region
from burnish.core.steps import HALF_PRECISION, INSTEAD_OF_KERNELS, KERNELS, MIXED_PRECISION, PARALLEL_STREAMS
from burnish.kernels.table import RESULTS, TWIN
from tests.graph.bench import Bench


class Lowered(Bench):
    def __init__(self, source, precision="native", without=(), interpreted=False, **options):
        super().__init__(source, precision, **options)
        self.interpreted = interpreted
        omitted = (*INSTEAD_OF_KERNELS, MIXED_PRECISION, *without)
        self.plan = [step for step in (*self.rewrites, KERNELS, PARALLEL_STREAMS) if step not in omitted]
        self.workshop._whole.lower(self.plan)
        self.leftovers = self.workshop._whole.lower(self.plan).leftovers
        self.regions = [from_plain(Region, region) for region in self.workshop.regions(self.plan)]
        self.families = [region.family for region in self.workshop._whole.lower(self.plan).regions]
        self.tolerance = 2e-2 if HALF_PRECISION in self.plan else 3e-3 if self.device == "cuda" else 1e-4

    def source(self, *more, seed=None):
        """With a seed, each Region gets any candidate that runs here; without, the first of our own."""
        choices = {}
        for region in self.regions:
            options = list(enumerate(map(json.loads, region.candidates)))
            own = [i for i, option in options if option["function"] == region.family]
            portable = [i for i, option in options if self.device == "cuda" or runs_on_a_cpu(option)]
            pick = random.Random(f"{seed} {region.fingerprint}").choice
            choices[region.fingerprint] = pick(portable) if seed or not own else own[0]
        return self.workshop.emit([*self.plan, *more], choices)

    def body(self):
        return self.source().partition("def compute(")[2].partition("\n\n")[0]

    def verify(self):
        for seed in (None, 1):
            self.check(self.source(seed=seed), self.tolerance)
        return self

    def load(self, source):
        module = super().load(source)
        if self.device == "cpu" and not getattr(self, "interpreted", False):
            for kernel, twin in TWIN.items():
                if hasattr(module, kernel.__name__):
                    setattr(module, kernel.__name__, in_place_of_a_kernel(twin))
        return module


def runs_on_a_cpu(option):
    return not (option.get("direct") or option["function"] == "convolution_by_taps")


def in_place_of_a_kernel(twin):
    def run(*args, tile=None, staged=False, lines=1, **kwargs):
        names = twin.__code__.co_varnames
        given = dict(zip(names, args, strict=False)) | kwargs
        results = {name: given.pop(name) for name in RESULTS if name in given}
        return twin(
            **tree_map_only(Tensor, lambda x: x.float() if x.is_floating_point() else x, given), **results
        )

    return run
