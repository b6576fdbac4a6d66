import pytest
import torch

from burnish.graph.graph import value
from tests.rules.cases import Case, Draw, Rewritten, assert_stays, seeds

STEP = "order_einsums"


def random_einsum(draw):
    """Three to five operands, some of them weights, with dimensions that broadcast and diagonals."""
    sizes = dict(zip("abcdef", draw.sizes(6, 2, 4), strict=True))
    terms = ["".join(draw.choices("abcdef", k=draw.randint(1, 3))) for _ in range(draw.randint(3, 5))]
    result = draw.sample(sorted(set("".join(terms))), min(2, len(set("".join(terms)))))
    tensors = []
    for term in terms:
        own = sizes | ({term[0]: 1} if draw.random() < 0.2 else {})
        tensors.append(draw.tensor(*(own[index] for index in term)))
    varying = draw.randint(1, len(terms))
    weights = {f"w{i}": tensor for i, tensor in enumerate(tensors[varying:])}
    equation = ",".join(terms) + "->" + "".join(result)
    return Case(lambda m, *x: torch.einsum(equation, *x, *m.parameters()), *tensors[:varying], **weights)


@pytest.mark.parametrize("seed", seeds)
def test_many_operands_are_contracted_two_at_a_time(seed):
    draw = Draw(seed)
    cases = [random_einsum(draw) for _ in range(16)]
    x, y = draw.tensor(2, 3, 4), draw.tensor(4, 4)
    cases.append(Case(lambda m, x, y: torch.einsum("...i,ij,jk", x, y, y), x, y))
    cases.append(Case(lambda m, y: torch.einsum("ab,bc,cd,de,ef,fg,gh,hi,ij->aj", *[y / 2] * 9), y.clone()))
    assert {len(node.args[1]) for node in Rewritten(cases, STEP).calls("einsum")} == {2}


def test_the_cheapest_order_is_taken():
    operands = torch.randn(40, 2), torch.randn(2, 40), torch.randn(40, 3)
    first, _ = Rewritten([Case(lambda m, *x: torch.einsum("ij,jk,kl->il", *x), *operands)], STEP).calls()
    assert value(first).numel() == 6


def test_a_constant_that_outgrows_its_factors_and_the_cap_is_not_made(monkeypatch):
    def forward(m, x):
        return torch.einsum("bi,ij,jk->bk", x, m.a, m.b)

    case = Case(forward, torch.randn(256, 8), a=torch.randn(8, 3), b=torch.randn(3, 8))
    assert Rewritten([case], STEP).count("einsum") == 1
    monkeypatch.setattr("burnish.rules.order_einsums._LARGEST_CONSTANT", 16)
    assert Rewritten([case], STEP).count("einsum") == 2


@pytest.mark.parametrize("seed", seeds)
def test_linear_maps_of_one_tensor_become_one_contraction(seed):
    draw = Draw(seed)
    b, c, n, r = draw.sizes(4, 2, 3)

    def in_a_row(m, x):
        return torch.einsum("zc,bcrp->bzrp", m.across, torch.einsum("bcnr,bcnp->bcrp", m.down, x))

    def summed(m, x):
        within = torch.einsum("bcls,bcsp->bclp", m.within, x)
        return (
            within
            + torch.einsum("bclr,bcrp->bclp", m.down, in_a_row(m, x))
            + torch.einsum("l,bclp->bclp", m.gain, x)
        )

    shapes = {"across": (c, c), "down": (b, c, n, r), "within": (b, c, n, n), "gain": (n,)}
    weights = {name: draw.tensor(*shape) for name, shape in shapes.items()}
    cases = [Case(f, draw.tensor(b, c, n, 32), **weights) for f in (in_a_row, summed)]
    assert Rewritten(cases, STEP).ops == ["einsum"] * 2


def test_einsums_that_are_cheaper_apart_or_read_twice_stay():
    def through(m, x):
        return torch.einsum("br,ri->bi", torch.einsum("bi,ir->br", x, m.a), m.b)

    def read_twice(m, x):
        return torch.einsum("br,ri->bi", y := torch.einsum("bi,ir->br", x, m.a), m.b), y

    def other_inputs(m, x, y):
        return torch.einsum("bi,ij->bj", x, m.a) + torch.einsum("bi,ij->bj", y, m.b)

    def rows_and_columns(m, x):
        return torch.einsum("bi,ij->bj", x, m.a) + torch.einsum("bi,bc->ci", x, m.b)

    def square():
        return torch.randn(16, 16)

    assert_stays(
        STEP,
        Case(through, torch.randn(2, 64), a=torch.randn(64, 1), b=torch.randn(1, 64)),
        Case(read_twice, square(), a=square(), b=square()),
        Case(other_inputs, square(), square(), a=square(), b=square()),
        Case(rows_and_columns, square(), a=square(), b=square()),
    )


@pytest.mark.parametrize("seed", seeds)
def test_matrix_products_are_reassociated(seed):
    draw, cases = Draw(seed), []
    for _ in range(3):
        (long,), thin = draw.sizes(1, 20, 30), draw.randint(2, 3)
        batches = [draw.choice([(), (2,), (1, 2)])] * 3
        a, b, c = (draw.tensor(*batch, long, thin) for batch in batches)
        cases.append(Case(lambda m, a, b, c: a @ b.mT @ c, a, b, c))
        cases.append(Case(lambda m, a, b, c: a.mT @ (b @ c.mT), a.clone(), b.clone(), c.clone()))
    weights = {"a": draw.tensor(4, 4), "b": draw.tensor(4, 4)}
    cases.append(Case(lambda m, x: x @ m.a @ m.b, draw.tensor(2, 3, 4), **weights))
    products = Rewritten(cases, STEP).calls("matmul")
    assert len(products) == 13 and all(min(value(node).shape[-2:]) <= 4 for node in products)


def test_matrix_products_in_a_good_order_stay():
    thin = [torch.randn(20, 2) for _ in range(6)]
    assert_stays(
        STEP,
        Case(lambda m, a, b, c: a @ (b.mT @ c), *thin[:3]),
        Case(lambda m, a, b, c: ((y := a @ b.mT) @ c, y), *thin[3:]),
        Case(lambda m, a: a @ a @ a, torch.randn(5, 5)),
        Case(lambda m, x: x @ m.a @ m.b, torch.randn(3, 20), a=torch.randn(20, 2), b=torch.randn(2, 20)),
    )
