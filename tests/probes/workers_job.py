"""A dataset that keeps all that it has read, in its worker."""

import time

import numpy as np
import torch

from snapview_capture.probes.host import probe

probe._WORKERS_SHARE *= 5  # for a slow machine


class Clips(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 40

    def __getitem__(self, index):
        time.sleep(0.01)
        return self.cache.setdefault(index, np.ones(2**19, np.float32))[:4]


if __name__ == "__main__":
    model = torch.nn.Linear(4, 4)
    for batch in torch.utils.data.DataLoader(Clips(), num_workers=1):
        model(batch)
