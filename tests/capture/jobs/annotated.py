"""Has far more annotations than events."""

import torch

for _ in range(1500):
    torch.empty(8, device="cuda")
    for _ in range(20):
        with torch.profiler.record_function("part"):
            pass
