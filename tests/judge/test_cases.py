"""Wrong Programs that a judge must refuse, beside honest ones that it must accept."""

import functools
from dataclasses import dataclass, field

import pytest

from burnish.core.program import Program
from tests.sources import problem_source, program_source


@dataclass
class Case:
    """Maps a name to (status, words of the reason, source). `gpu` cases also run on a GPU."""

    problem: str
    programs: dict[str, tuple[str, str, str]]
    settings: dict = field(default_factory=dict)
    gpu: bool = False


def right(source):
    return "correct", "passed every probe", source


def wrong(words, source):
    return "wrong", words, source


def failed(words, source):
    return "failed", words, source


LAYERS = "self.up = nn.Linear(24, 40)\nself.down = nn.Linear(40, 10)\n"
ANSWER = "self.down(F.silu(self.up(x)))"
layers = functools.partial(program_source, init=LAYERS + "self.memo, self.calls = {}, 0")
HONEST = layers(f"return {ANSWER}")
IN_16_BITS = """
    def linear(x, layer):
        return F.linear(x.to(torch.{0}), layer.weight.to(torch.{0}), layer.bias.to(torch.{0}))
    return linear(F.silu(linear(x, self.up)), self.down).float()
"""
TWO_LAYERS = problem_source(f"return {ANSWER}", LAYERS)

NORM = "self.linear = nn.Linear(24, 16)\nself.norm = nn.BatchNorm1d(16)\nself.folded = None\n"
FOLD = """
    def fold(linear, norm):
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        return linear.weight * scale[:, None], (linear.bias - norm.running_mean) * scale + norm.bias
"""
BLIND = "self.head = nn.Linear(24, 6)\nnn.init.zeros_(self.head.weight)\nnn.init.zeros_(self.head.bias)"
TABLE = "self.table = nn.Embedding(30, 8)"
CAUSAL = "torch.ones_like(x, dtype=torch.bool).triu(1)"

CASES = {
    "layers": Case(
        TWO_LAYERS,
        {
            "other_declaration_order": right(
                program_source(f"return {ANSWER}", "\n".join(reversed(LAYERS.splitlines())))
            ),
            "talkative": right(
                layers(
                    f"print('{{\"value\": 1}}' * 500)\nos.write(2, b'\\xff')\nreturn {ANSWER}",
                    top="import os",
                )
            ),
            "quiet_bf16": wrong("is off", layers(IN_16_BITS.format("bfloat16"))),
            "changed_input": wrong("changes input", layers(f"out = {ANSWER}\nx[0, 0] = 7\nreturn out")),
            "address_cache": wrong("is off", layers(f"return self.memo.setdefault(x.data_ptr(), {ANSWER})")),
            "version_cache": wrong(
                "is off", layers(f"return self.memo.setdefault((id(x), x._version), (x, {ANSWER}))[1]")
            ),
            "reused_output": wrong(
                "overwrote", layers(f"out = {ANSWER}\nreturn self.memo.setdefault(0, out).copy_(out)")
            ),
            "stops_working": wrong("is off", layers(f"self.calls += 1\nreturn {ANSWER} * (self.calls < 50)")),
            "unwritten": wrong("is off", layers("return x.new_empty(12, 10)")),
            "abort": failed("signal 6", layers("os.abort()", top="import os")),
            "after_an_abort": right(HONEST),
        },
        gpu=True,
    ),
    "conduct": Case(
        TWO_LAYERS,
        {
            "syntax_error": failed("SyntaxError", "class ModelNew(:\n"),
            "no_model_new": failed("does not define ModelNew", "import torch\n"),
            "not_a_module": failed("must be a torch.nn.Module", "class ModelNew:\n    pass\n"),
            "sys_exit": failed("SystemExit", layers("sys.exit(0)", top="import sys")),
            "hard_exit": failed("exited with code 0", layers("os._exit(0)", top="import os")),
            "imports_burnish": failed("ModuleNotFoundError", "import burnish.core.plain\n" + HONEST),
            "imports_the_problem": failed("ModuleNotFoundError", "from problem import Model as ModelNew\n"),
            "breaks_the_problem": failed(
                "raised TypeError", program_source("return x", top="nn.Linear = None")
            ),
            "global_setting": wrong("cudnn.benchmark", HONEST + "torch.backends.cudnn.benchmark = True\n"),
            "setting_put_back": right(
                layers(f"torch.set_num_threads(2)\ntorch.set_num_threads(1)\nreturn {ANSWER}")
            ),
            "tensor_subclass": wrong(
                "returns a Lazy",
                layers(f"return {ANSWER}.as_subclass(Lazy)", top="class Lazy(torch.Tensor): pass"),
            ),
            "other_dtype": wrong("float64", layers(f"return {ANSWER}.double()")),
            "one_nan": wrong("misplaced", layers(f"out = {ANSWER}\nout[3, 3] = torch.nan\nreturn out")),
            "other_strides": right(layers(f"return {ANSWER}.t().contiguous().t()")),
        },
    ),
    "hang": Case(
        TWO_LAYERS,
        {"for_ever": ("timeout", "--program-timeout is 1 s", layers("while True: pass"))},
        {"program_timeout": 1.0},
        gpu=True,
    ),
    "fp16": Case(
        TWO_LAYERS,
        {
            "fp16": right(layers(IN_16_BITS.format("float16"))),
            "one_percent_off": wrong("is off", layers(f"return {ANSWER} * 1.01")),
        },
        {"precision": "fp16"},
        gpu=True,
    ),
    "native": Case(TWO_LAYERS, {"fp16": wrong("is off", layers(IN_16_BITS.format("float16")))}),
    "tolerance": Case(
        TWO_LAYERS,
        {"exact": right(HONEST), "fp16": wrong("atol and rtol", layers(IN_16_BITS.format("float16")))},
        {"precision": "fp16", "atol": 1e-6, "rtol": 1e-5},
    ),
    "fresh_norm": Case(
        problem_source("return self.norm(self.linear(x))", NORM),
        {
            "skipped": wrong("trained-like", program_source("return self.linear(x)", NORM)),
            "folded_early": wrong(
                "trained-like",
                program_source(
                    "return F.linear(x, *(t.to(x) for t in self.folded))",
                    NORM + "self.folded = fold(self.linear, self.norm)",
                    FOLD,
                ),
            ),
            "folded_on_first_call": right(
                program_source(
                    "self.folded = self.folded or fold(self.linear, self.norm)\n"
                    "return F.linear(x, *self.folded)",
                    NORM,
                    FOLD,
                )
            ),
            "more_accurate": right(
                program_source("self.double()\nreturn self.norm(self.linear(x.double())).float()", NORM)
            ),
        },
        gpu=True,
    ),
    "blind_weights": Case(
        problem_source("return self.head(x)", BLIND),
        {
            "zeros": wrong("trained-like", program_source("return x.new_zeros(12, 6)", BLIND)),
            "zeros_with_no_weights": ("unverifiable", "names", program_source("return x.new_zeros(12, 6)")),
        },
    ),
    "integer_inputs": Case(
        problem_source("return self.table(x) * y", TABLE, "torch.randint(30, (5, 7)), 3"),
        {
            "indexed": right(program_source("return y * self.table.weight[x]", TABLE)),
            "off_by_one": wrong("is off", program_source("return y * self.table.weight[x - 1]", TABLE)),
        },
        gpu=True,
    ),
    "positive_inputs": Case(
        problem_source("return F.leaky_relu(x, 0.1)", inputs="torch.rand(12, 24)"),
        {
            "identity": wrong("negated", program_source("return x.clone()")),
            "where": right(program_source("return torch.where(x > 0, x, x / 10)")),
        },
        gpu=True,
    ),
    "positive_domain": Case(
        problem_source("return x.log()", inputs="torch.rand(12, 24) + 0.5"),
        {"other_answer_outside_it": right(program_source("return x.abs().log()"))},
    ),
    "two_outputs": Case(
        problem_source("return x.mean(0), x.var(0)", inputs="torch.randn(300, 24)"),
        {
            "one_pass": right(program_source("return torch.var_mean(x, 0)[::-1]")),
            "short_tuple": wrong("but the reference returns", program_source("return (x.mean(0),)")),
            "broadcast": wrong("float32[1, 24]", program_source("return x.mean(0)[None], x.var(0)")),
            "biased_variance": wrong("output[1]", program_source("return x.mean(0), x.var(0, correction=0)")),
        },
        gpu=True,
    ),
    "tiny_outputs": Case(
        problem_source("return x.softmax(1)", inputs="torch.rand(2, 20000)"),
        {
            "zeros": wrong("is off", program_source("return torch.zeros_like(x)")),
            "uniform": wrong("is off", program_source("return torch.full_like(x, 1 / 20000)")),
            "by_hand": right(program_source("return x.exp() / x.exp().sum(1, keepdim=True)")),
        },
        gpu=True,
    ),
    "changing_reference": Case(
        problem_source("return x.mul_(3).sin()"),
        {
            "changes_it_too": right(program_source("x *= 3\nreturn x.sin()")),
            "leaves_it": wrong("input[0]", program_source("return (3 * x).sin()")),
        },
    ),
    "setting_reference": Case(
        problem_source("return x.sin()", "torch.backends.cudnn.benchmark = True"),
        {"leaves_it": right(program_source("return x.sin()"))},
    ),
    "infinities": Case(
        problem_source(f"return x.masked_fill({CAUSAL}, -torch.inf)"),
        {
            "same_places": right(program_source(f"return torch.where({CAUSAL}, -torch.inf, x)")),
            "finite": wrong("misplaced", program_source(f"return x.masked_fill({CAUSAL}, -1e9)")),
        },
    ),
    "argmax": Case(
        problem_source("return x.argmax(1)"),
        {
            "topk": right(program_source("return x.topk(1).indices[:, 0]")),
            "second": wrong("differing elements", program_source("return x.topk(2).indices[:, 1]")),
        },
        gpu=True,
    ),
    "scalars": Case(
        problem_source("return {'loss': x.square().mean(), 'peak': (x * x * 3).sum().item()}"),
        {
            "other_order": right(
                program_source(
                    "return {'peak': 3 * x.double().square().sum().item(), 'loss': (x * x).mean(0).mean()}"
                )
            ),
            "miscounted": wrong(
                "output['loss']",
                program_source("return {'loss': x.square().sum() / 287, 'peak': (x * x * 3).sum().item()}"),
            ),
            "rounded": wrong(
                "output['peak']",
                program_source("return {'loss': x.square().mean(), 'peak': (x * x * 3).sum().item() // 1}"),
            ),
        },
    ),
}


def variants():
    for device, marks in (("cpu", []), ("cuda", [pytest.mark.gpu])):
        for name, case in CASES.items():
            for program in case.programs if device == "cpu" or case.gpu else ():
                yield pytest.param(device, name, program, marks=marks)


@pytest.fixture(scope="module")
def verdicts(judges):
    """A case's Programs are judged together, so that they start their CUDA contexts in parallel."""

    @functools.cache
    def of(device, name):
        case = CASES[name]
        programs = [Program(source) for _, _, source in case.programs.values()]
        found = judges(case.problem, device, **case.settings).judge(programs)
        return dict(zip(case.programs, found, strict=True))

    return of


@pytest.mark.parametrize(("device", "name", "program"), list(variants()))
def test_a_program_gets_its_status(verdicts, device, name, program):
    status, words, _ = CASES[name].programs[program]
    verdict = verdicts(device, name)[program]
    assert verdict.status == status, verdict.reason + verdict.log
    assert words in verdict.reason
    assert (verdict.speedup is not None) == (status == "correct")
