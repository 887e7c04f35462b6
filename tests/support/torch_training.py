"""What PyTorch makes of training lines. Only programs that have torch import this."""

import torch


def gradients_of(model, lines):
    """The mean loss over the answers' tokens, and its gradient for each trainable parameter."""
    total = sum(len(answer) for _, answer in lines)
    loss = 0
    for prompt, answer in lines:
        logits = model(torch.tensor([[*prompt, *answer][:-1]])).logits[0, len(prompt) - 1 :]
        share = torch.nn.functional.cross_entropy(logits, torch.tensor(answer), reduction="sum")
        (share / total).backward()
        loss += share.item() / total
    parameters = model.named_parameters()
    return loss, {name: x.grad.numpy() for name, x in parameters if x.grad is not None}
