"""Run CUDA source on the CPU, and compile it for real GPUs, on a machine that has none."""

import ctypes
import importlib.metadata
import re
import subprocess

import numpy as np

# Blocks run one after another, each on four real threads, so that a missing barrier can show.
PRELUDE = """
#include <barrier>
#include <cmath>
#include <thread>
#include <vector>
#define __global__
#define __device__
#define __shared__ static
struct float2 { float x, y; };
inline float2 make_float2(float x, float y) { return {x, y}; }
struct dim3 { int x, y, z; };
thread_local dim3 threadIdx, blockIdx;
dim3 gridDim, blockDim = {4, 1, 1};
std::barrier<> meeting(4);
inline void __syncthreads() { meeting.arrive_and_wait(); }

template <class... Args, size_t... I>
void call(void (*kernel)(Args...), void** args, std::index_sequence<I...>) {
    kernel(*(Args*)args[I]...);
}
template <class... Args> void launch(void (*kernel)(Args...), int* grid, void** args) {
    gridDim = {grid[0], grid[1], grid[2]};
    std::vector<std::jthread> threads;
    for (int t = 0; t < blockDim.x; ++t) threads.emplace_back([=] {
        for (int z = 0; z < grid[2]; ++z) for (int y = 0; y < grid[1]; ++y)
        for (int x = 0; x < grid[0]; ++x) {
            threadIdx = {t, 0, 0}, blockIdx = {x, y, z};
            call(kernel, args, std::index_sequence_for<Args...>{});
            __syncthreads();
        }
    });
}
"""


class EmulatedModule:
    """Stands in for `cupy.RawModule`, on NumPy arrays. Kernels must work with any block size."""

    def __init__(self, source, options, folder):
        code = source.read_text()
        for name in re.findall(r"__global__ void (\w+)", code):
            code += (
                f'\nextern "C" void launch_{name}(int* grid, void** args) {{ launch({name}, grid, args); }}'
            )
        (folder / "kernels.cpp").write_text(PRELUDE + code)
        defines = [option for option in options if option.startswith("-D")]
        flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-pthread", *defines]
        subprocess.run(["g++", *flags, "kernels.cpp", "-o", "kernels.so"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "kernels.so"))

    def get_function(self, name):
        def launch(grid, block, args):
            assert np.prod(block) <= 1024 and all(side <= 65535 for side in grid[1:])
            assert all(arg.flags.c_contiguous for arg in args)
            values = [np.array(arg if np.isscalar(arg) else arg.ctypes.data) for arg in args]
            addresses = np.array([value.ctypes.data for value in values])
            self.library[f"launch_{name}"](np.array([*grid, 1, 1][:3], np.int32).ctypes, addresses.ctypes)

        return launch


def cubin(source, options, architecture):
    """Machine code for `architecture`, such as 86, from NVRTC: the compiler that CuPy uses."""
    files = importlib.metadata.files("nvidia-cuda-nvrtc-cu12")
    ctypes.CDLL(str(next(file for file in files if "libnvrtc-builtins.so" in file.name).locate()))
    nvrtc = ctypes.CDLL(str(next(file for file in files if file.name == "libnvrtc.so.12").locate()))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None)
    flags = [flag.encode() for flag in (*options, f"-arch=sm_{architecture}")]
    failed = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    what = "ProgramLog" if failed else "CUBIN"
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    output = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, output)
    assert not failed, output.value.decode()
    return output.raw
