"""Texture objects in `cunest check`, against SciPy's interpolation and NumPy."""

import numpy as np
import pytest
from checking import check_text, run_check
from scipy.ndimage import map_coordinates
from support import ROOT


@pytest.fixture(scope="module")
def printed():
    outcome = run_check("textures.cu", cwd=ROOT / "tests/check")
    assert (outcome.status, outcome.faults) == (0, []), outcome.stderr
    lines = (line.split(":") for line in outcome.stdout.splitlines())
    return {name: np.array(values.split(), float) for name, values in lines}


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize("linear", [0, 1])
def test_arrays_are_sampled_as_scipy_interpolates(printed, axes, mode, linear):
    shape = (2, 4, 8)[-axes:]
    values = (np.arange(np.prod(shape)) ** 2 % 23).reshape(shape).astype(float)
    steps = np.arange(64)
    normalized = [(steps * each % 97 - 32) / 32 for each in (11, 7, 5)][-axes:]
    places = np.array([each * size for each, size in zip(normalized, shape, strict=True)])
    # SciPy's boundaries are exact only near the array, so it is padded with them first.
    padded = np.pad(values, 32, ("wrap", "edge", "symmetric", "constant")[mode])
    expected = map_coordinates(padded, 32 + (places - 0.5 if linear else np.floor(places)), order=1)
    np.testing.assert_allclose(printed[f"array {axes} {mode} {linear}"], expected, atol=1e-5)


def test_other_memory_and_formats(printed):
    assert list(printed["fetched"]) == [0, -3, 4, 5, -6, 0]
    np.testing.assert_allclose(printed["normalized"], [-1, -1, 64 / 127, 1], rtol=1e-6)
    # Coordinates that are not normalized clamp, even where the mode is to wrap.
    assert list(printed["pitched"]) == [10, 12, 20, 22]
    assert list(printed["layers"]) == [1, 4, 4]
    # A weight has 8 bits of fraction.
    assert list(printed["weight"]) == [round(0.3 * 256) / 256]
    assert list(printed["refused"]) == [26, 27, 20]


PROGRAM = """
    __global__ void read(cudaTextureObject_t t, float* out) {{ *out = tex1Dfetch<float>(t, 5); }}
    int main() {{
        float *data, *out, host[16] = {{}};
        cudaMalloc(&data, 16), cudaMalloc(&out, 4), cudaMemset(data, 0, 16);
        cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
        cudaResourceDesc resource = {{cudaResourceTypeLinear}};
        resource.res.linear = {{data, format, {size}}};
        cudaTextureDesc sampling = {{}};
        cudaTextureObject_t t;
        cudaArray_t array;
        cudaMallocArray(&array, &format, 4, 2);
        {before};
        cudaCreateTextureObject(&t, &resource, &sampling, nullptr);
        {after};
        read<<<1, 1>>>(t, out);
        cudaFree(data), cudaFree(out), cudaFreeArray(array);
    }}
"""
NEW = "cudaFree(data), cudaMalloc(&data, 32), resource.res.linear.devPtr = data"


@pytest.mark.parametrize(
    ("size", "before", "after", "kind", "line", "words"),
    [
        (32, "", "", "out-of-bounds", 1, "offset 20"),
        (32, NEW, "", "uninit-read", 1, "offset 20"),
        (32, NEW, "cudaFree(data), data = nullptr", "use-after-free", 1, "freed"),
        (16, "", "cudaDestroyTextureObject(t)", "use-after-free", 1, "was destroyed"),
        (16, "", "t = 0", "null-deref", 1, "never created"),
        (16, "", "array = nullptr", "leak", 11, "Free it with cudaFreeArray"),
        (
            16,
            "cudaMemcpy2DToArray(array, 0, 0, host, 16, 16, 3, cudaMemcpyHostToDevice)",
            *("", "out-of-bounds", 12, "3 rows from offset 0, where there are 2"),
        ),
    ],
)
def test_faults_with_textures(tmp_path, size, before, after, kind, line, words):
    outcome = check_text(tmp_path, PROGRAM.format(size=size, before=before, after=after))
    assert outcome.faults == [(kind, "main.cu", line)], outcome.stderr
    assert words in outcome.stderr
