"""Models from the hub, exported as their users do, with real pictures and text.

The pictures are the photographs that scikit-image and scikit-learn ship, and the text is Python's
reference manual. Calibration and measurement share no picture and no text.
"""

import numpy as np
import skimage.data
import timm
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image

from real_text import paragraphs

CALIBRATION_PICTURES = 16
CALIBRATION_TEXTS = 8


class Call(torch.nn.Module):
    """Gives a transformers model positional inputs and a single output."""

    def __init__(self, model, names, finish, **options):
        super().__init__()
        self.model, self.names, self.finish, self.options = model, names, finish, options

    def forward(self, *inputs):
        named = dict(zip(self.names, inputs, strict=True))
        return self.finish(self.model(**named, **self.options), named)


def export(module, samples, path, dynamo):
    example = tuple(torch.from_numpy(values[:1]) for values in samples.values())
    names = {"input_names": list(samples), "output_names": ["output"]}
    torch.onnx.export(module.eval(), example, path, dynamo=dynamo, verbose=False, **names)


def crops(pictures, count, mean, deviation):
    random, result = np.random.default_rng(0), []
    for number in range(count):
        picture = Image.fromarray(pictures[number % len(pictures)]).convert("RGB")
        side = int(min(picture.size) * random.uniform(0.5, 1))
        left, top = (random.integers(size - side + 1) for size in picture.size)
        crop = picture.resize((224, 224), box=(left, top, left + side, top + side))
        result.append(((np.asarray(crop) / 255 - mean) / deviation).transpose(2, 0, 1))
    return {"pixel_values": np.array(result, np.float32)}


def pictures(count, mean, deviation):
    data = skimage.data
    calibration = [load_sample_image("china.jpg"), data.astronaut(), data.coins(), data.grass()]
    measured = [load_sample_image("flower.jpg"), data.chelsea(), data.coffee(), data.rocket()]
    measured += [data.camera(), data.stereo_motorcycle()[0], data.brick(), data.hubble_deep_field()]
    return (
        crops(calibration, CALIBRATION_PICTURES, mean, deviation),
        crops(measured, count, mean, deviation),
    )


def resnet18(path, count):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    calibration, measured = pictures(count, *map(model.pretrained_cfg.get, ("mean", "std")))
    export(model, calibration, path, dynamo=False)
    return calibration, measured


def vit(path, count):
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    calibration, measured = pictures(count, 0.5, 0.5)
    export(Call(model, list(calibration), lambda out, _: out.logits), calibration, path, False)
    return calibration, measured


def sentence_embedding(output, inputs):
    mask = inputs["attention_mask"].unsqueeze(-1).float()
    mean = (output.last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
    return torch.nn.functional.normalize(mean)


def minilm(path, count, tokens=32):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = paragraphs()[: CALIBRATION_TEXTS + count]
    encoded = transformers.AutoTokenizer.from_pretrained(name)(
        texts, max_length=tokens, padding="max_length", truncation=True, return_tensors="np"
    )
    calibration, measured = split(encoded)
    model = transformers.AutoModel.from_pretrained(name)
    export(Call(model, list(encoded), sentence_embedding), calibration, path, dynamo=False)
    return calibration, measured


def language_model(name, path, count, tokens):
    ids = transformers.AutoTokenizer.from_pretrained(name)("\n".join(paragraphs()))["input_ids"]
    rows = np.reshape(ids[: (CALIBRATION_TEXTS + count) * tokens], (-1, tokens))
    calibration, measured = split({"input_ids": rows})
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    module = Call(model, ["input_ids"], lambda out, _: out.logits, use_cache=False)
    export(module, calibration, path, dynamo=True)
    return calibration, measured


def split(inputs):
    return (
        {name: values[:CALIBRATION_TEXTS] for name, values in inputs.items()},
        {name: values[CALIBRATION_TEXTS:] for name, values in inputs.items()},
    )
