"""A job for `--watch`. Its arguments are the number of steps, and the ways in which it behaves."""

import contextlib
import json
import sys
import time

import torch
from torch import nn

STEPS, WAYS = int(sys.argv[1]), sys.argv[2:]
LATE, MIB = STEPS * 4 // 5, 2**20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64)).to(DEVICE)
optimizer = None if "inference" in WAYS else torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)
kept, traced = [], []


def main():
    for step in range(STEPS):
        rows = 16
        if "recovers" in WAYS and step == STEPS // 2:
            with contextlib.suppress(torch.OutOfMemoryError):
                torch.empty(2**40, device=DEVICE)
        if "oom" in WAYS and step == LATE:
            ballast = torch.empty(480 * MIB, dtype=torch.uint8, device=DEVICE)  # noqa: F841
            rows = 2**19
        with torch.set_grad_enabled(optimizer is not None):
            output = model(torch.ones(rows, 64, device=DEVICE))  # forward
        if optimizer:
            output.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        if "leak" in WAYS and step >= LATE:
            kept.append(torch.ones(MIB // 4, device=DEVICE))  # leaks
        if "host_leak" in WAYS and step >= LATE:
            kept.append(bytearray(b"x") * MIB)  # leaks on the host
        if kept:  # at rest, readings may be 0.1 s apart, and the leak must outlast a few
            time.sleep(0.003)
        traced.append(sys.gettrace() is not None)
    print(json.dumps({"traced": sum(traced)}))


def serve():
    with torch.no_grad():
        for _ in range(300):
            output = model(torch.ones(16, 64, device=DEVICE))
            kept.append(output.repeat(64, 1))  # serves
            time.sleep(0.002)


main()
if "serves" in WAYS:
    serve()
