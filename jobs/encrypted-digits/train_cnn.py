"""Writes cnn.onnx beside itself: a small residual CNN for the demo's digits. Needs PyTorch."""

from pathlib import Path

import h5py
import torch

HERE = Path(__file__).parent
CHANNELS, EPOCHS, BATCH = 16, 40, 32


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Conv2d(1, CHANNELS, 3, padding=1)
        self.second = torch.nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.classes = torch.nn.Linear(CHANNELS * 4 * 4, 10)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        x = torch.max_pool2d(torch.relu(self.first(pixels.reshape(-1, 1, 8, 8))), 2)
        x = torch.relu(x + self.second(x))
        return self.classes(x.flatten(1))


def main() -> None:
    with h5py.File(HERE.parent / "demo" / "digits.h5") as digits:
        pixels = torch.tensor(digits["train/pixels"][()])
        labels = torch.tensor(digits["train/labels"][()]).long()
    torch.manual_seed(0)
    network = Network()
    # Weight decay keeps the weights, and so the noise that they amplify, small.
    optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3, weight_decay=0.1)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(pixels)).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(pixels[batch]), labels[batch]).backward()
            optimiser.step()
    torch.onnx.export(
        network.eval(),
        (pixels[:1],),
        HERE / "cnn.onnx",
        input_names=["pixels"],
        output_names=["scores"],
        dynamic_axes={"pixels": {0: "N"}, "scores": {0: "N"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
