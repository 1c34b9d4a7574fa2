"""Checkpoints with random weights whose scores differ from box to box."""

import torch


def saved(model, data, path):
    """The norms take the statistics of one batch, or every layer would shrink its input."""
    for module in model.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
            module.bias.data.normal_(0, 0.3)
    if getattr(model, "refiner", None):
        model.refiner.output.weight.data.normal_(0, 0.1)
    with torch.no_grad():
        model.train().losses(next(iter(data.train_dataloader(model.input_spec))))
    content = {"state_dict": model.state_dict(), "global_step": 1}
    model.on_save_checkpoint(content)
    torch.save(content, path)
    return path
