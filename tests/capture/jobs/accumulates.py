"""Makes 30 calls with no gradients, and then 400 micro-batches in 100 optimizer steps."""

import torch

model = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(30):
    with torch.no_grad():
        model(torch.randn(2, 8, device="cuda"))
for number in range(1, 401):
    model(torch.randn(2, 8, device="cuda")).sum().backward()
    if number % 4 == 0:
        optimizer.step()
        optimizer.zero_grad()
