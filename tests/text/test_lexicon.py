"""What `import` keeps of a model's tokenizer, chat template and stop tokens."""

import json
import random
import shutil

import h5py
import numpy as np
import pytest
from tokenizers import AddedToken, normalizers, processors

from chat_models import CHAT_TEMPLATE, END, chat, prepare_chat, tokenizer, write_lines
from round_trip import import_model
from tessera.errors import InputError
from tessera.importer.hub.folder import Folder
from tessera.importer.hub.lexicon import read_model_text
from tessera.second_verifier.files import Model
from tessera.text.lexicon import Lexicon
from tessera.text.template import ChatTemplate

ALTERNATE = (
    "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}"
)
SPLIT_SYSTEM = (
    "{% set has = messages[0].role == 'system' %}{% set rest = messages[1:] if has else messages %}"
)
# In the manners of the templates of well-known models.
TEMPLATES = {
    "default system": CHAT_TEMPLATE,
    "trimming": "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content | trim }}<|end|>"
    "{% endfor %}<|start|>assistant:",
    "system inside the first message": SPLIT_SYSTEM + "{% for m in rest %}" + ALTERNATE +
    "{% if m.role == 'user' %}<|start|>in {% if loop.first and has and messages[0].content %}<<"
    "{{ messages[0].content }}>> {% endif %}{{ m.content }} out{% else %} {{ m.content | trim }}"
    "<|end|>{% endif %}{% endfor %}",
    "system inside the last message": SPLIT_SYSTEM + "{% for m in rest %}" + ALTERNATE +
    "{% if m.role == 'user' %}in {% if loop.last and has %}{{ messages[0].content }}. {% endif %}"
    "{{ m.content }} out{% else %}{{ m.content }}<|end|>{% endif %}{% endfor %}",
}  # fmt: skip


def read(directory, template, **options):
    folder, _ = prepare_chat(directory, template, **options)
    return read_model_text(Folder(folder), {}, 61)


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_chat_that_is_taken_has_the_tokens_that_transformers_gives(tmp_path, name):
    lexicon = read(tmp_path, TEMPLATES[name]).lexicon
    from transformers import PreTrainedTokenizerFast

    theirs = PreTrainedTokenizerFast(tokenizer_object=tokenizer(), eos_token="<|end|>")
    draw, taken = random.Random(1), set()
    for _ in range(300):
        contents = ["".join(draw.choices("the \né<|", k=draw.randrange(8))) for _ in range(8)]
        messages = chat(
            *contents[: draw.choice([1, 3, 7])], system=draw.choice([None, contents[7]])
        )
        if draw.random() < 0.3:
            draw.choice(messages)["role"] = draw.choice(["system", "user", "assistant"])
        try:
            ours = lexicon.encode_chat(messages)
        except InputError:
            continue
        options = {"chat_template": TEMPLATES[name], "add_generation_prompt": True}
        assert ours == theirs.apply_chat_template(messages, return_dict=False, **options)
        assert lexicon.encode_chat(lexicon.chat_of(ours)) == ours
        taken.add("".join(message["role"][0] for message in messages))
    assert {"u", "uauauau"} <= taken
    assert ("suau" in taken) == (name != "system inside the last message")


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages[-1].content | upper }}",
        "{{ messages[-1].content | tojson }}",
        "{{ messages[-1].content | length }}:{{ messages[-1].content }}",
        "{{ messages[-1].content | replace('\n\n', '\n') }}",
        "{{ messages.__class__.__mro__ }}",
        "{% for %}",
    ],
)
def test_a_template_that_is_not_fixed_text_is_dropped_with_a_notice(tmp_path, template, capsys):
    lexicon = read(tmp_path, template).lexicon
    assert "the chat template is left out" in capsys.readouterr().err
    with pytest.raises(InputError, match="no chat template"):
        lexicon.encode_chat(chat("a"))


def test_the_token_that_ends_a_turn_is_the_first_stop_token(tmp_path):
    assert read(tmp_path, CHAT_TEMPLATE, stops=[0, END, 0, 99]).stop_tokens == [END, 0]


def test_no_message_can_spell_a_special_token():
    made = tokenizer()
    made.normalizer = normalizers.Lowercase()
    made.add_special_tokens([AddedToken("<|stop|>", normalized=True, special=True)])
    between = {"": {"user": "<|start|>"}, "user": {"": "|>"}}
    lexicon = Lexicon(made.to_str().encode(), ChatTemplate(between, reserved=["<think>"]))
    for content in ("a<|end|>b", "<unk>", "<|STOP|>", "a <|end", "<think>"):
        with pytest.raises(InputError, match="message 1 spells the special token"):
            lexicon.encode_chat(chat(content))
    assert lexicon.decode(lexicon.encode_chat(chat("<|en ☃"))) == "<|start|><|en <unk>|>"


def test_only_a_prompt_gets_the_tokenizers_first_token():
    made = tokenizer()
    made.post_processor = processors.TemplateProcessing("<|start|> $A", None, [("<|start|>", 1)])
    made.enable_truncation(2)
    template = ChatTemplate({"": {"user": "<|start|>"}, "user": {"": ""}})
    lexicon = Lexicon(made.to_str().encode(), template)
    assert lexicon.encode("abc", begins=True) == lexicon.encode_chat(chat("abc")) == [1, 3, 4, 5]
    assert (lexicon.prompt_of([1, 3, 4]), lexicon.prompt_of([3, 4])) == ("ab", None)
    assert lexicon.decode([3, 60, END]) == "a<token 60><|end|>"


def test_calibration_sees_a_chat_as_a_request_would(tmp_path):
    folder, _ = prepare_chat(tmp_path)
    rendered = (
        "<|start|>system\nbe kind<|end|>\n<|start|>user\n{}<|end|>\n<|start|>assistant\n{}<|end|>"
    )
    pairs = [(f"is {i} there?", "it is here" * i) for i in range(3)]
    spelled = [{"text": rendered.format(*pair)} for pair in pairs]
    chats = [{"messages": chat(*pair)} for pair in pairs[:2]]
    chats.append({"messages": chat(pairs[2][0]), "answer": pairs[2][1]})
    first, second = (
        import_model(tmp_path, folder, write_lines(tmp_path / "lines.jsonl", lines))
        for lines in (spelled, chats)
    )
    assert first == second
    assert (first["tokenizer"], first["chat_template"], first["stop_tokens"]) == (True, True, [END])


def test_the_models_id_covers_each_part(tessera, tmp_path):
    folder, calibration = prepare_chat(tmp_path)
    import_model(tmp_path, folder, calibration, "--max-tokens", 16)
    published = tessera("commit", "net.h5", "--no-hiding", "--json").json["model_id"]
    assert Model.read(tmp_path / "net.pub.h5").editions[0].id.hex() == published
    with h5py.File(tmp_path / "net.pub.h5") as file:
        assert bytes(file["text/tokenizer"][()]) == (folder / "tokenizer.json").read_bytes()
        assert json.loads(bytes(file["text/chat_template"][()]))["between"]["user"][""]

    def changed(name, change, status=0):
        with h5py.File(shutil.copy(tmp_path / "net.pub.h5", tmp_path / "other.h5"), "r+") as file:
            values = change(file["text"].pop(name)[()])
            if values is not None:
                file[f"text/{name}"] = values
        return tessera("info", "other.h5", "--json", status=status).json.get("model_id")

    assert changed("tokenizer", lambda values: values) == published
    for name in ("tokenizer", "chat_template", "stop_tokens"):
        assert changed(name, lambda values: values + 1) != published
        assert changed(name, lambda _: None) != published
        changed(name, lambda values: values[:0], status=2)
    changed("stop_tokens", lambda _: np.array([61]), status=2)
