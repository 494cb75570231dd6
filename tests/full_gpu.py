"""Shares a GPU with PyTorch until it is full. It needs the GPU to itself, so pytest leaves it out.

python tests/full_gpu.py
"""

from contextlib import suppress

import pytest
import torch
from test_heap import SOURCE

import cunest as cn

COUNT = 1 << 20
kernels = cn.Module(SOURCE).kernels
nest = cn.zeros(cn.u64, COUNT)
kernels.thin.forall(COUNT)(nest, 0)
nest.synchronize()

hoard = []
for size in (1 << 30, 1 << 25, 1 << 21):
    with suppress(torch.OutOfMemoryError):
        while True:
            hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))

with pytest.raises(cn.OutOfMemory, match="too little left"):
    cn.zeros(cn.u8, 1 << 30)
kernels.fill.forall(COUNT)(nest, 4096)
with pytest.raises(cn.OutOfMemory, match="too little left"):
    nest.synchronize()

hoard.clear()
torch.cuda.empty_cache()
kernels.fill.forall(COUNT)(nest, 4096)
assert nest.stats().live_bytes >= COUNT * 4096
kernels.thin.forall(COUNT)(nest, 0)

# The other way round: one nest takes the whole GPU and frees it, for another and then for PyTorch.
total = torch.cuda.mem_get_info()[1]
for owner in (nest, cn.zeros(cn.u8)):
    kernels.fill.forall(COUNT)(nest, 1 << 18, owner=owner)
    with pytest.raises(cn.OutOfMemory, match="too little left"):
        owner.synchronize()
    assert owner.stats().live_bytes > 0.9 * total
    kernels.thin.forall(COUNT)(nest, 0, owner=owner)
    cn.synchronize()
cn.trim()
torch.empty(int(0.9 * total), dtype=torch.uint8, device="cuda")
print("a full GPU gave clear errors, and memory moved between PyTorch and two nests")
