"""The CUDA driver, for baselines and tests that do what another library would."""

from cuda.bindings import driver as cu

from cunest.devices.select import get_device


def call(function, *arguments):
    """The results of a call that must succeed, with cunest's context current."""
    get_device().check_stream(get_device().own_stream)
    status, *results = function(*arguments)
    assert status == cu.CUresult.CUDA_SUCCESS, (function.__name__, status)
    return results[0] if len(results) == 1 else results
