"""A tiny language model with a tokenizer and a chat template, which answers in gibberish."""

import json

from tokenizers import Tokenizer, decoders, models

from hub_models import WORDS, prepare

SPECIAL = ["<unk>", "<|start|>", "<|end|>"]
END = SPECIAL.index("<|end|>")
MERGES = [("t", "h"), ("th", "e"), ("e", "r"), ("i", "n")]
LETTERS = [*'abcdefghijklmnopqrstuvwxyz012 \n\t.,?:<|>"\\é漢😀\0\x1b\x9b\u202e\r', "\U000e0041"]
CHAT_TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|start|>system\nbe kind<|end|>\n{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def tokenizer():
    """The model's last token is not in it, as in many real ones."""
    words = SPECIAL + LETTERS + ["".join(pair) for pair in MERGES]
    assert len(words) < WORDS
    made = Tokenizer(models.BPE({w: i for i, w in enumerate(words)}, MERGES, unk_token="<unk>"))
    made.add_special_tokens(SPECIAL)
    made.decoder = decoders.Fuse()
    return made


def prepare_chat(directory, template=CHAT_TEMPLATE, stops=(END,)):
    """The model's folder, and a file to calibrate it on."""
    folder, calibration = prepare(directory, "llama")
    tokenizer().save(str(folder / "tokenizer.json"))
    settings = {"chat_template": template, "eos_token": {"content": "<|end|>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": list(stops)}))
    return folder, calibration


def chat(*contents, system=None):
    roles = ["user", "assistant"] * len(contents)
    turns = [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]
    return [{"role": "system", "content": system}] * (system is not None) + turns


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
