"""The TTIR interpreter, on what Triton's own front end makes of small kernels."""

import importlib.util
import itertools
import textwrap

import pytest
import torch

from torchcase.worker.emulation.budget import Budget
from torchcase.worker.emulation.errors import CannotEmulate, DeviceAssert, LaunchError
from torchcase.worker.emulation.launch import Kernel

triton = pytest.importorskip("triton", reason="Triton exists only for Linux")

# A body gets the blocks `x` and `y`, with `i` as their index, and binds `z`. `n` is an argument that holds 5.
SOURCE = """
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)

@triton.jit(noinline=True)
def twice(a):
    return a + a

@triton.jit
def kernel(xs, ys, zs, n):
    i = tl.program_id(0) * 4 + tl.arange(0, 4)
    x, y = tl.load(xs + i), tl.load(ys + i)
{body}
    tl.store(zs + i, z)
"""
NAN, INF = torch.nan, torch.inf
F32, BF16, I32, U8, BOOL = torch.float32, torch.bfloat16, torch.int32, torch.uint8, torch.bool
RAMP = [1, 2, 3, 4]
# The body, the inputs' dtype, x, y, and z with its dtype if that is another.
ROWS = {
    "bfloat16 rounds to even": ("z = x + y", BF16, [256, 256, 258, -1], [1, 3, 1, 0.5], [256, 260, 260, -0.5]),
    "float16 overflows": ("z = x * y", torch.float16, [300, 2, -300, 0], [300, 3, 300, INF], [INF, 6, -INF, NAN]),
    "float8 saturates": ("z = x.to(tl.float8e4nv).to(tl.float32)", F32, [1000, -INF, 1.0625, NAN], RAMP, [448, -448, 1, NAN]),
    "division truncates": ("z = x // y * 10 + x % y", I32, [7, -7, 7, -7], [2, 2, -2, -2], [31, -31, -29, 29]),
    "unsigned division": ("z = x // y + (x >> 7)", U8, [200, 255, 3, 128], [3, 128, 200, 2], [67, 2, 0, 65]),
    "unsigned order": ("z = x > y", U8, [200, 1, 128, 0], [1, 200, 127, 0], ([1, 0, 1, 0], BOOL)),
    "int32 wraps": ("z = x * y", I32, [2**30, 2**16, -1, 3], [2, 2**16, -1, 3], [-(2**31), 0, 1, 9]),
    "high half": ("z = tl.umulhi(x.to(tl.uint32), y.to(tl.uint32))", I32, [-1, 2**30, 1, 0], [-1, 8, 1, 0], [-2, 2, 0, 0]),
    "bits add modulo two": ("z = (x > 0) + (y > 0)", I32, [1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]),
    "and of blocks": ("z = x > 0 and y > 0", I32, [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 0]),
    "NaN is unequal": ("z = (x != y) * 2 + (x <= y)", F32, [NAN, 1, 1, 2], [NAN, 1, NAN, 1], [2, 1, 2, 2]),
    "maximum drops NaN": ("z = tl.maximum(x, y)", F32, [NAN, 1, -0.0, 0.0], [1, NAN, 0.0, -0.0], [1, 1, 0.0, 0.0]),
    "minimum keeps NaN": ("z = tl.minimum(x, y, tl.PropagateNan.ALL)", F32, [NAN, 1, -0.0, 0.0], [1, 2, 0.0, -0.0], [NAN, 1, -0.0, -0.0]),
    "clamp": ("z = tl.clamp(x, -y, y)", F32, [-9, 9, 0.5, INF], RAMP, [-1, 2, 0.5, 4]),
    "remainder rounds its quotient": ("z = x % y < 0", F32, [1, 1, 7, 2], [0.1, 0.25, 2, INF], [1, 0, 0, 0]),
    "negative to uint8": ("z = x.to(tl.uint8)", F32, [-1, 300, 2.9, NAN], RAMP, [0, 44, 2, 0]),
    "bitcast": ("z = x.to(tl.int32, bitcast=True) >> 23", F32, [1, 2, -0.0, INF], RAMP, ([127, 128, -256, 255], I32)),
    "libdevice": ("z = libdevice.pow(x, y) + libdevice.signbit(x) + libdevice.llrint(y / 2)", F32, [2, -2, 1, 0], RAMP, [2, 6, 3, 2]),
    "inline PTX": ("z = tl.inline_asm_elementwise('rcp.approx.ftz.f32 $0, $1;', '=f,f', [x], tl.float32, True, 1)", F32, [2, 4, 0, -1], RAMP, [0.5, 0.25, INF, -1]),
    "argmax takes the first": ("z = tl.argmax(x, 0) + tl.sum(y)", I32, [1, 7, 7, 0], RAMP, [11] * 4),
    "a broadcast axis is summed": ("z = tl.sum(tl.broadcast_to(x[:, None], (4, 8)), 1)", I32, RAMP, RAMP, [8, 16, 24, 32]),
    "scans": ("z = tl.cumsum(x, 0) * 10 + tl.associative_scan(y, 0, larger, reverse=True)", I32, RAMP, [1, 5, 2, 0], [15, 35, 62, 100]),
    "sort": ("z = tl.sort(x, descending=True)", F32, [2, -1, 9, 3], RAMP, [9, 3, 2, -1]),
    "gather and histogram": ("z = tl.gather(x, y, 0) * 10 + tl.histogram(y, 4)", I32, RAMP, [3, 3, 0, 1], [41, 41, 10, 22]),
    "join and split": ("z, _ = tl.split(tl.reshape(tl.trans(tl.join(x, y)), (4, 2)))", I32, RAMP, [5, 6, 7, 8], [1, 3, 5, 7]),
    "dot": ("a = tl.full((16, 16), 1, tl.bfloat16) * tl.max(x).to(tl.bfloat16)\nz = tl.max(tl.dot(a, a))", BF16, RAMP, RAMP, [256] * 4),
    "for": ("z = x\nfor k in range(n, 0, -2):\n    z = z * 10 + k", I32, RAMP, RAMP, [1531, 2531, 3531, 4531]),
    "while": ("z = x\nwhile tl.max(z) < 20:\n    z += y", I32, RAMP, RAMP, [5, 10, 15, 20]),
    "work queue": ("z = x\nwhile tl.atomic_add(ys, 1) < 200:\n    pass\nz += tl.load(ys)", I32, RAMP, RAMP, [202, 203, 204, 205]),
    "if": ("if tl.sum(x) > n:\n    z = x\nelse:\n    z = y", I32, [0, 0, 0, 1], RAMP, RAMP),
    "early return": ("if n > 4:\n    return\nz = x", I32, RAMP, RAMP, [0] * 4),
    "call": ("z = x + twice(n)", I32, RAMP, RAMP, [11, 12, 13, 14]),
    "masked load": ("z = tl.load(xs + i + 2, i < 2, -1)", I32, RAMP, RAMP, [3, 4, -1, -1]),
    "either tensor": ("z = tl.load(tl.where(i % 2 == 0, xs, ys) + i)", I32, RAMP, [5, 6, 7, 8], [1, 6, 3, 8]),
    "block pointer": ("z = tl.load(tl.make_block_ptr(xs, (3,), (1,), (1,), (4,), (0,)), boundary_check=(0,), padding_option='zero')", I32, RAMP, RAMP, [2, 3, 0, 0]),
    "atomics take turns": ("z = tl.atomic_add(xs + i // 2, y)", I32, [10, 20, 0, 0], RAMP, [10, 11, 20, 23]),
    "bfloat16 atomics round each time": ("tl.atomic_add(xs + i * 0, y)\nz = tl.load(xs + i)", BF16, [256, 0, 0, 0], [1] * 4, [256, 0, 0, 0]),
    "atomic maximum of negatives": ("tl.atomic_max(xs + i // 2, y)\nz = tl.load(xs + i)", F32, [-5, -1, 0, 0], [-7, -3, 2, -4], [-3, 2, 0, 0]),
    "compare and swap": ("tl.atomic_cas(xs + i, y, y * 0)\nz = tl.load(xs + i)", I32, [1, 9, 3, 9], RAMP, [0, 9, 0, 9]),
}  # fmt: skip
REFUSED = {
    "__nv_tgammaf": "z = libdevice.tgamma(x)",
    "shfl": "z = tl.inline_asm_elementwise('shfl.sync.up.b32 $0, $1, 1, 0, -1;', '=f,f', [x], tl.float32, True, 1)",
    "tt.make_tensor_descriptor": "z = tl.make_tensor_descriptor(xs, [4], [1], [4]).load([0])",
    "an address that is read": "z = tl.load(x.to(tl.int64).to(tl.pointer_type(tl.float32)))",
    "wait for each other": "z = x\nwhile tl.load(ys, volatile=True) < n:\n    pass",
    "too large": "z = x\nfor k in range(n * 10**8):\n    z += y",
}
_NUMBERS = itertools.count()


@pytest.fixture
def launch(tmp_path):
    """Runs a body on two tensors. Returns `z`, and the stray accesses."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    def run(body, x, y, z=None, grid=(1, 1, 1)):
        file = tmp_path / f"kernel_{next(_NUMBERS)}.py"
        file.write_text(SOURCE.format(body=textwrap.indent(body, "    ")))
        spec = importlib.util.spec_from_file_location(file.stem, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        arguments = (x, y, torch.zeros_like(x) if z is None else z, 5)
        signature = dict(zip(module.kernel.arg_names, map(mangle_type, arguments), strict=True))

        # Only as far as TTIR, since the later stages take ten times as long.
        backend, context = triton.compiler.make_backend(GPUTarget("cuda", 90, 32)), ir.context()
        options = backend.parse_options({"debug": True, "sanitize_overflow": False})
        ir.load_dialects(context)
        backend.load_dialects(context)
        code = triton.compiler.ASTSource(module.kernel, signature).make_ir(
            backend.target,
            options,
            backend.get_codegen_implementation(options),
            backend.get_module_map(),
            context,
        )
        strays = []
        kernel = Kernel("kernel", str(backend.make_ttir(code, {}, options, 90)), signature)
        kernel.launch(grid, arguments, Budget(timeout=60), strays.append)
        return arguments[2], strays

    return run


@pytest.mark.parametrize("name", ROWS)
def test_an_operation_gives_what_a_gpu_would(launch, name):
    body, dtype, x, y, z = ROWS[name]
    values, z_dtype = z if isinstance(z, tuple) else (z, dtype)
    expected = torch.tensor(values, dtype=z_dtype)
    x, y = (torch.tensor(one, dtype=dtype) for one in (x, y))
    actual, strays = launch(body, x, y, torch.zeros_like(expected))
    assert (str(actual.tolist()), strays) == (str(expected.tolist()), [])


@pytest.mark.parametrize("words", REFUSED)
def test_what_the_interpreter_lacks_is_refused_by_name(launch, words):
    with pytest.raises(CannotEmulate, match=words):
        launch(REFUSED[words], torch.ones(4), torch.ones(4), grid=(2, 1, 1))


@pytest.mark.parametrize(
    "body",
    [
        "z = x + y * tl.program_id(0)",
        "z = x\nfor k in range(tl.program_id(0)):\n    z += y",
        "z = x\nif tl.sum(x) > 6:\n    z += y * tl.program_id(0)",
    ],
)
def test_programs_in_a_batch_keep_their_own_values_and_paths(launch, body):
    x = torch.arange(160)
    assert launch(body, x, x, grid=(40, 1, 1))[0].tolist() == (x + x * (x // 4)).tolist()


def test_every_program_of_a_batch_adds_atomically(launch):
    x = torch.zeros(160)
    launch("tl.atomic_add(xs, 1.0)\nz = y", x, torch.ones(160), grid=(40, 2, 3))
    assert x[0] == 240


@pytest.mark.parametrize(
    ("body", "stray"),
    [
        ("z = tl.load(ys + i + 1)", ("load", "ys", 4, 4)),
        ("z = tl.load(ys + i - 1)", ("load", "ys", -1, 4)),
        ("z = x\ntl.store(ys + i * 1000, x)", ("store", "ys", 1000, 4)),
        ("z = tl.atomic_add(ys + n + i, x)", ("store", "ys", 5, 4)),
    ],
)
def test_an_access_outside_its_tensor_is_reported_with_its_line(launch, body, stray):
    (one,) = launch(body, torch.ones(4), torch.ones(4))[1]
    assert (one.action, one.argument, one.position, one.size) == stray
    assert one.statement == body.splitlines()[-1]


def test_a_view_may_reach_the_rest_of_its_storage(launch):
    z, strays = launch("z = tl.load(ys + i - 2)", torch.ones(4), torch.arange(8.0)[2:6])
    assert (z.tolist(), strays) == ([0, 1, 2, 3], [])


def test_a_gpus_own_errors_are_raised(launch):
    with pytest.raises(DeviceAssert, match="too small: %x"):
        launch("z = x\ntl.device_assert(x > 1, 'too small: %x')", torch.ones(4), torch.ones(4))
    with pytest.raises(LaunchError, match="never ends"):
        launch(REFUSED["wait for each other"], torch.ones(4), torch.ones(4))
    with pytest.raises(LaunchError, match="grid is too large"):
        launch("z = x", torch.ones(4), torch.ones(4), grid=(1, 2**16, 1))
