"""Unsigned integers keep their values in files, in Python, in executables and in the C library."""

import ctypes

import numpy as np
import pytest

WIDTHS = pytest.mark.parametrize("bits", [8, 16, 32, 64])


def complement_and_half(bits):
    return """func.func public @main(%x: T) -> (T, T) {
      %two = stablehlo.constant dense<2> : T
      %not = stablehlo.not %x : T
      %half = stablehlo.divide %x, %two : T
      return %not, %half : T, T
    }""".replace("T", f"tensor<4xui{bits}>")


def extremes(bits):
    return np.array([0, 1, 2 ** (bits - 1), 2**bits - 1], f"uint{bits}")


@WIDTHS
def test_files_widen_the_narrow_ones_and_hold_uint64(meshwright, bits):
    program, x = complement_and_half(bits), extremes(bits)
    stored = np.uint64 if bits == 64 else f"int{2 * bits}"
    archive = meshwright.path(".npz")
    np.savez(archive, arg0=x)
    for got in (
        meshwright.run(program, inputs={"arg0": x}, mesh="dp=2", axes="arg0=batch"),
        meshwright.run(program, inputs={"arg0": x.astype(stored)}),
        meshwright.runtime.run(meshwright.compile(program), inputs=archive),
        meshwright.run(meshwright("import", program).stdout, inputs=archive),
    ):
        np.testing.assert_array_equal(got["result0"], (~x).astype(stored), strict=True)
        np.testing.assert_array_equal(got["result1"], (x // 2).astype(stored), strict=True)
    assert meshwright.check(program, inputs=archive)["passed"]


@WIDTHS
def test_python_gives_the_type_back(mw, tmp_path, bits):
    path, x = tmp_path / "program.mlir", extremes(bits)
    path.write_text(complement_and_half(bits))
    program = mw.compile(path)
    program.save(tmp_path / "program.mwx")
    for each in program, mw.compile(tmp_path / "program.mwx"):
        np.testing.assert_array_equal(each(x)["result0"], ~x, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "bool", "int8", "bfloat16"])
def test_jit_gives_what_jax_does(mw, dtype):
    jax = pytest.importorskip("jax")
    x = jax.numpy.array([0, 1, -1]).astype(dtype)
    for array in x, np.asarray(x):
        np.testing.assert_array_equal(mw.jit(jax.numpy.flip)(array), x[::-1], strict=True)


def test_jax_does_not_truncate_a_64_bit_result(mw, tmp_path):
    jax = pytest.importorskip("jax")
    path = tmp_path / "program.mlir"
    path.write_text(complement_and_half(64))
    got = mw.compile(path)(jax.numpy.arange(4, dtype="uint32"))["result0"]
    np.testing.assert_array_equal(got, ~np.arange(4, dtype=np.uint64), strict=True)


def test_values_out_of_range_are_refused(meshwright):
    def refused(program, x, cause):
        meshwright.fails("run", program, inputs={"arg0": x}, match=cause)

    refused(complement_and_half(64), -np.arange(4), "holds -1 .* from 0 to 18446744073709551615")
    refused(complement_and_half(32), extremes(64), "holds 9223372036854775808 .* to 4294967295")
    signed = complement_and_half(64).replace("ui64", "i64")
    refused(signed, extremes(64), "holds 9223372036854775808 .* to 9223372036854775807")


def test_the_c_library_holds_uint64(meshwright, programs):
    library = ctypes.CDLL(programs.parent / "lib" / "libmeshwright-runtime.so")
    library.mw_open.restype = ctypes.c_void_p
    library.mw_output.restype = ctypes.POINTER(ctypes.c_char_p * 2)
    executable = meshwright.compile(complement_and_half(64))
    program = ctypes.c_void_p(library.mw_open(bytes(executable), None, 1))
    assert list(library.mw_output(program, ctypes.c_size_t(0)).contents) == [b"result0", b"u64"]

    x, half, size = extremes(64), np.empty(4, np.uint64), ctypes.c_size_t(32)
    assert library.mw_set_input(program, b"arg0", x.ctypes, size) == 0
    assert library.mw_run(program) == 0
    assert library.mw_get_output(program, b"result1", half.ctypes, size) == 0
    library.mw_close(program)
    np.testing.assert_array_equal(half, x // 2)
