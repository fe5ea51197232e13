"""Reports torch's own scalars, as a training loop has them."""

import torch

from crossdock import Task

log, weight = Task.init().get_logger(), torch.tensor([0.5], requires_grad=True)
for step, value in enumerate(
    [weight.sum(), weight * 2, weight.bfloat16(), weight.sum() / 0, torch.tensor(3)]
):
    log.report_scalar("loss", "train", value, torch.tensor(step))
