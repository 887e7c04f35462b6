"""Writes the ONNX files beside it: tiny random models, as PyTorch's two exporters write them.

Needs torch, onnxscript and transformers; the tests do not.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from torch import nn

HERE = Path(__file__).parent
VOCABULARY, TOKENS = 23, 6


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.PReLU(4))
        self.branch = nn.Sequential(
            nn.BatchNorm2d(4), nn.ReLU6(), nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.Hardswish()
        )
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.stem(x), 3, 2, 1)
        x = nn.functional.adaptive_avg_pool2d(x + self.branch(x), 1)
        return self.head(x.view(x.size(0), -1)).squeeze(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.layers(x)[0][:, -1])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU())
        low = [nn.MaxPool2d(4), nn.Conv2d(2, 4, 3, padding=1), nn.ReLU()]
        up = [nn.ConvTranspose2d(4, 2, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear")]
        self.bottom = nn.Sequential(*low, *up)
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        x = self.top(x)
        return self.head(torch.cat([self.bottom(x), x], 1))


class Text(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask, use_cache=False)[0]


def perceptron():
    layers = [nn.Linear(12, 9), nn.ReLU(), nn.Dropout(), nn.Linear(9, 7, bias=False), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(7, 3))


def lenet():
    first = [nn.Conv2d(1, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(16, 10))


def transformers_models():
    sizes = {"vocab_size": VOCABULARY, "num_hidden_layers": 1, "num_attention_heads": 4}
    sizes |= {"hidden_size": 16, "max_position_embeddings": 8, "initializer_range": 0.3}
    sizes |= {"bos_token_id": 1, "eos_token_id": 2}
    bert = transformers.BertConfig(intermediate_size=12, **sizes)
    llama = transformers.LlamaConfig(intermediate_size=12, num_key_value_heads=2, **sizes)
    return {
        "bert": transformers.BertModel(bert, add_pooling_layer=False),
        "gpt2": transformers.GPT2LMHeadModel(transformers.GPT2Config(n_inner=12, **sizes)),
        "llama": transformers.LlamaForCausalLM(llama),
    }


def export(name, model, inputs, opset, symbolic=True):
    """`opset` is for the TorchScript exporter; the other writes its own default."""
    with torch.no_grad():
        for key, value in model.state_dict().items():
            if value.dim() == 1 and value.is_floating_point() and "inv_freq" not in key:
                value += 0.3 * torch.rand_like(value)
    example = tuple(value if symbolic else value[:1] for value in inputs.values())
    options = {"input_names": list(inputs), "output_names": ["y"], "external_data": False}
    old = {"opset_version": opset, "dynamic_axes": {n: {0: "batch"} for n in inputs if symbolic}}
    new = {"dynamic_shapes": [{0: torch.export.Dim.AUTO}] * len(inputs) if symbolic else None}
    for exporter, own in (("torchscript", old), ("dynamo", new)):
        path = HERE / f"{name}.{exporter}.onnx"
        torch.onnx.export(model.eval(), example, path, dynamo=own is new, **options, **own)
        # Stack traces name this machine's paths, and are most of the file.
        written = onnx.load(path)
        for holder in (written.graph, *written.graph.node):
            del holder.metadata_props[:]
        onnx.save(written, path)


def export_with_results():
    """These have PyTorch's own outputs beside them, for samples that calibration does not see."""
    torch.manual_seed(1)
    for name, model, shape in (("lstm", Recurrent(), (4, 3)), ("unet", UNet(), (1, 8, 8))):
        export(name, model, {"x": torch.randn(2, *shape)}, opset=17)
        fresh = torch.randn(3, *shape)
        np.savez(HERE / f"{name}.npz", fresh=fresh, expected=model(fresh).detach())


def main():
    torch.manual_seed(0)
    export("perceptron", perceptron(), {"x": torch.randn(2, 3, 4)}, opset=9)
    export("perceptron-batch-1", perceptron(), {"x": torch.randn(2, 3, 4)}, 17, symbolic=False)
    export("lenet", lenet(), {"x": torch.randn(2, 1, 8, 8)}, opset=11)
    export("residual", Residual(), {"x": torch.randn(2, 2, 7, 6)}, opset=12)
    mask = torch.ones(2, TOKENS, dtype=torch.int64)
    mask[1, -2:] = 0
    text = {"input_ids": torch.randint(VOCABULARY, (2, TOKENS)), "attention_mask": mask}
    for name, model in transformers_models().items():
        export(name, Text(model), text, opset=14)
    export_with_results()


if __name__ == "__main__":
    main()
