import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mbt_kernels.patch_embed import cpu, op, reference

# items, channels, height, width, patch height, patch width, dim, bands
PAPER, COMPACT = (1, 3, 256, 256, 16, 16, 320, 1), (1, 3, 128, 64, 16, 4, 64, 8)
CASES = [
    (2, 3, 256, 256, 16, 16, 72, 1),
    (3, 5, 30, 77, 3, 7, 19, 10),
    (1, 1, 8, 8, 8, 8, 1, 1),
    COMPACT,
    (1, 1, 4, 140, 2, 2, 5, 2),
    (2, 3, 8, 100, 1, 25, 32, 1),  # the built-in model's
]


def operands(n, channels, height, width, tall, wide, dim, bands, dtype=torch.float32, device="cpu"):
    generator = torch.Generator().manual_seed(dim)
    tokens = (height // tall) * (width // wide)
    shapes = (n, channels), (bands * dim, channels, tall, wide), (bands * dim,), (tokens, dim)
    image = torch.rand(n, channels, height, width, generator=generator)
    others = [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]
    return [image.to(device, torch.promote_types(dtype, torch.float32)), *others]


def error(embed, args):
    expected = reference.embed(*args)
    return float((embed(*args) - expected).norm() / expected.norm())


@pytest.mark.parametrize("case", CASES)
def test_cpu_equals_the_reference(case):
    assert error(cpu.embed, operands(*case)) < 1e-5


def test_triton_equals_the_reference_in_the_interpreter(fresh_python):
    script = """
        import torch
        from mbt_kernels.patch_embed import gpu
        from tests.kernels.test_patch_embed import CASES, error, operands

        torch.Tensor.new_empty = lambda self, size, **_: self.new_full(torch.empty(size).shape, torch.nan)
        for dtype, tolerance in ((torch.float32, 1e-5), (torch.float16, 2e-3)):
            for case in CASES:
                print(error(gpu.embed, operands(*case, dtype)) < tolerance)
    """
    assert fresh_python(script, TRITON_INTERPRET="1").split() == ["True"] * 2 * len(CASES)


@pytest.mark.parametrize("architecture", [86, 90])
@pytest.mark.parametrize(
    ("dtype", "name"), [(torch.float32, "*fp32"), (torch.float16, "*fp16"), (torch.bfloat16, "*bf16")]
)
@pytest.mark.parametrize("case", [PAPER, COMPACT])
def test_triton_compiles(architecture, dtype, name, case):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from mbt_kernels.patch_embed import gpu

    image, _, weight, _, position = operands(*case, dtype)
    constants = gpu.constants(image, weight, position)
    signature = dict.fromkeys(gpu.embed_kernel.arg_names, name) | {"image": "*fp32"}
    source = triton.compiler.ASTSource(
        gpu.embed_kernel, signature | dict.fromkeys(constants, "constexpr"), constants
    )
    built = triton.compile(source, target=GPUTarget("cuda", architecture, 32))
    assert f"sm_{architecture}" in built.asm["ptx"] and built.asm["cubin"]
    assert built.metadata.shared <= 99 * 1024  # the most that a block may have on sm_86
    assert ("mma" in built.asm["ptx"]) == (dtype != torch.float32)


def test_triton_follows_torchs_choice_of_tf32(request):
    gpu = pytest.importorskip("mbt_kernels.patch_embed.gpu")
    image, _, weight, _, position = operands(*COMPACT)
    assert gpu.constants(image, weight, position)["PRECISION"] == "ieee"
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    assert gpu.constants(image, weight, position)["PRECISION"] == "tf32"


@pytest.mark.parametrize("case", CASES[:2])
def test_without_triton_the_gpus_op_gives_what_it_promises_under_autocast(case, monkeypatch):
    monkeypatch.setattr(op, "has_triton", lambda: False)
    args = operands(*case)
    tokens, expected = op._on_gpu(*args[:2], args[2].bfloat16(), *args[3:]), reference.embed(*args)
    assert tokens.dtype == torch.float32 and tokens.is_contiguous()
    assert (tokens - expected).norm() < 0.02 * expected.norm()


def test_the_op_trains_with_a_weight_in_bfloat16(monkeypatch):
    args = [each.requires_grad_() for each in operands(*COMPACT)]
    expected = torch.autograd.grad(reference.embed(*args).square().mean(), args)
    monkeypatch.setattr(cpu, "embed", lambda *operands: reference.embed(*operands).float())  # as Triton does
    tokens = op.embed(*args[:2], args[2].bfloat16(), *args[3:])
    for found, wanted in zip(torch.autograd.grad(tokens.square().mean(), args), expected, strict=True):
        assert (found - wanted).norm() < 0.02 * wanted.norm()


@pytest.mark.parametrize("bands", [1, 2])
def test_gradients(bands):
    args = [each.requires_grad_() for each in operands(2, 2, 4, 9, 2, 3, 3, bands, torch.float64)]
    assert torch.autograd.gradcheck(op.embed, args)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_op_compiles_whole_and_trains(device):
    args = [each.requires_grad_() for each in operands(*CASES[1], device=device)]
    compiled = torch.compile(op.embed, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    found = torch.autograd.grad(compiled(*args).square().mean(), args)
    expected = torch.autograd.grad(reference.embed(*args).square().mean(), args)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_the_op_counts_the_flops_of_a_convolution():
    with FlopCounterMode(display=False) as counter:
        op.embed(*operands(*CASES[0]))
    assert counter.get_total_flops() == 2 * 2 * 256 * 768 * 72


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 2e-3)])
def test_triton_on_the_gpu(case, dtype, tolerance):
    assert error(op.embed, operands(*case, dtype, "cuda")) < tolerance
