"""usage: seeds.py TESSERA DIRECTORY   Writes the fuzzers' example proofs and first inputs."""

import io
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "support"))
from small_models import write_model, write_perceptron

TOKENS = """input ids shape=6 scale=0 bits=4 integer=1
constant seen shape=6,6 scale=0
weight rows shape=25,5 scale=0 bits=2
linear total ids seen
lookup logits rows total
output logits logits
"""

CHAT = """tokens ids vocabulary=4 max=6
weight rows shape=4,2 scale=2 bits=4
weight head shape=4,2 scale=2 bits=4 trainable=2
lookup e rows ids
linear logits e head
output logits logits gradient_scale=8 gradient_bits=16
"""
ASKED = [
    {"prompt_tokens": [1, 2], "max_tokens": 2},
    {"prompt_tokens": [3], "max_tokens": 1, "temperature": 0.5, "top_k": 2, "seed": 1},
    {"prompt_tokens": [0, 1], "max_tokens": 1, "private": True, "salt": "5a" * 32},
]

# Between them, every operator forward and backward, and values wide enough for carries.
GRAPHS = [
    TOKENS,
    """tokens ids vocabulary=5 max=300
weight rows shape=5,4 scale=2 bits=4
weight places shape=300,4 scale=2 bits=4
weight head shape=900,5 scale=2 bits=4
weight wide shape=900,4 scale=2 bits=4
constant table shape=6 scale=0
lookup e rows ids
place p places
add x e p
reshape q x shape=2,2
slice k q starts=1,0 steps=1,1 shape=1,2
attention a q k k table shift=2 bits=9
linear h a wide
matmul logits h head
output logits logits
""",
    """input x shape=2,4,4 scale=8 bits=12
weight k shape=4,1,2,2 scale=8 bits=20 trainable=1
weight c shape=4 scale=8 bits=20 trainable=1
weight l shape=2,4,2,1 scale=8 bits=12 trainable=1
weight w shape=3,4 scale=24 bits=40 trainable=1
conv a x k c strides=1,1 pads=1,0,0,1 dilations=1,1 groups=2
relu r a scale=8 bits=32
conv b r l strides=2,2 pads=0,0,1,0 dilations=2,1
pad p b pads=0,1,0,0,0,1 value=-3
slice s p starts=0,2,0 steps=1,-2,2 shape=2,2,2
maximum m s s
sum t m axes=1
transpose u t axes=2,0,1
reshape v u shape=4
mul q v v
sub d q v
rescale e d scale=16 bits=40
linear y e w
output y y gradient_scale=16 gradient_bits=32 update_shift=32
""",
    """input x shape=2,4 scale=4 bits=16
constant table shape=16 scale=5
constant mask shape=2 scale=1
constant order shape=3 scale=0
constant seven shape= scale=2
transpose t x axes=1,0
matmul s x t
exponentials e s table mask axis=1 shift=4 bits=20
sum n e axes=1
div p e n scale=12 bits=14
add o n seven
sqrt r o scale=8
take k x order axis=1
concat c k p axis=1
max m c axis=1
expand z m shape=3,2,2
less l z r
minimum y l p
argmax a y axis=0
lookup f table a first=-2
output f f
output a%20b a integer=1
""",
    """input x shape=3 scale=0 bits=48
weight w shape=2,3 scale=0 bits=48 trainable=1
constant big shape=2 scale=3
linear z x w
add s z big
rescale r s scale=-2 bits=8
output y r
""",
]

REQUESTS = [
    r'{"id": "é\n\ud83d\ude00", "prompt": "a", "answer": "b", "max_tokens": 3, "seed": null}',
    '{"prompt_tokens": [1, 20], "answer_tokens": [3], "stop_tokens": [], "private": true, '
    f'"salt": "{"5a" * 32}"}}',
    '{"id": -7, "messages": [{"role": "user", "content": "a"}], "temperature": 7e-1, "top_k": -1, '
    '"top_p": 0.95, "seed": 11}',
]


def write_examples(program, directory):
    def tessera(*arguments):
        command = [program, *map(str, arguments), "--backend", "cpu"]
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)

    shutil.rmtree(directory / "net.key.h5.spent", ignore_errors=True)  # the seeds give old ids
    write_perceptron(directory, inputs=4, hidden=3, samples=3)
    weights, constants = {"rows": np.eye(5)[np.arange(25) % 5]}, {"seen": np.tri(6)}
    write_model(directory / "language.h5", TOKENS, weights, constants)
    np.save(directory / "prompts.npy", [[1, 2], [4, 4]])
    net = ("net.h5", "--input", "x.npy")

    tessera("commit", "net.h5", "--no-hiding", "--force", "-o", "plain.pub.h5")
    tessera("prove", *net, "--segment-cells", 100, "-o", "public.h5")
    steps = ("--labels", "y.npy", "--batch", 2, "--steps", 2, "--lr", 0.01, "--force", "--seed", 1)
    tessera("train", *net, *steps, "--new-model", "next.h5", "-o", "steps.h5")
    tessera("commit", "net.h5", "--budget", 1, "--force", "--seed", 2, "-o", "renewed.pub.h5")
    tessera("commit", "net.h5", "--renew", "--seed", 3, "-o", "renewed.pub.h5")
    tessera("prove", *net, "--private-input", "--seed", 4, "-o", "private.h5")
    tessera("commit", "language.h5", "--no-hiding", "--force", "-o", "tokens.pub.h5")
    tessera("prove", "language.h5", "--input", "prompts.npy", "--generate", 3, "-o", "tokens.h5")

    rows = np.arange(-4, 4).reshape(4, 2)
    write_model(directory / "chat.h5", CHAT, {"rows": rows, "head": rows[::-1] // 2})
    with h5py.File(directory / "chat.h5", "r+") as file:
        file.attrs["format_version"] = 2
        file["text/stop_tokens"] = [0]
    (directory / "asked.jsonl").write_text("\n".join(map(json.dumps, ASKED)))
    (directory / "lines.jsonl").write_text('{"prompt_tokens": [1], "answer_tokens": [2, 0]}')
    tessera("commit", "chat.h5", "--no-hiding", "--force")
    asked = ("--requests", "asked.jsonl", "--within", 0.5, "--seed", 5)
    tessera("prove", "chat.h5", *asked, "-o", "requests.h5")
    steps = ("--input", "lines.jsonl", "--batch", 1, "--steps", 1, "--lr", 0.01, "--force")
    steps += ("--optimizer", "adamw", "--clip", 1, "--shuffle", 1, "--seed", 6)
    tessera("train", "chat.h5", *steps, "--new-model", "tuned.h5", "-o", "first.h5")
    tessera("train", "tuned.h5", *steps, "--new-model", "retuned.h5", "-o", "tuning.h5")
    tessera("prove", "retuned.h5", *asked, "-o", "answers.h5")


def arrays():
    values = np.arange(24).reshape(2, 3, 4)
    for number, kind in enumerate(("?", "u1", ">i2", "<u8", "f2", ">f4", "f8", "g")):
        file = io.BytesIO()
        array = values.astype(kind, order="CF"[number % 2])
        np.lib.format.write_array(file, array, (1 + number % 3, 0))
        yield file.getvalue()


def write_inputs(directory):
    draw = random.Random(1)
    scripts = [bytes([example]) + draw.randbytes(n) for example in range(6) for n in (0, 5, 9)]
    lineages = [(ids, n) for ids in ((0, 1), (3, 1, 2, 0), (0, 1, 4)) for n in (0, 5, 9)]
    forms = (0, 9, 2, 6, 58, 3, 31, 64 + 2, 64 + 31)
    lines = [*REQUESTS, "\ufeff" + "\r\n\n".join(REQUESTS)]
    with h5py.File(directory / "requests.h5") as file:
        lines.append(file["requests"][()].tobytes().decode())
    inputs = {
        "proof_bytes": scripts,
        "proof_file": scripts,
        "model_file": scripts,
        "lineage": [bytes([len(ids) - 1, *ids, 0]) + draw.randbytes(n) for ids, n in lineages],
        "graph": [bytes([form, 0x56]) + graph.encode() for graph in GRAPHS for form in forms],
        "npy": arrays(),
        "requests": [text.encode() for text in lines],
    }
    for target, contents in inputs.items():
        (directory / target).mkdir(exist_ok=True)
        for number, content in enumerate(contents):
            (directory / target / f"seed-{number}").write_bytes(content)
    words = {word.split("=")[0] + "=" * ("=" in word) for word in " ".join(GRAPHS).split()}
    words |= {str(2**bits + step) for bits in (16, 20, 26, 31, 60) for step in (-1, 0)}
    words |= {"descr", "fortran_order", "True", "shape"}
    (directory / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    place = Path(sys.argv[2])
    place.mkdir(parents=True, exist_ok=True)
    write_examples(Path(sys.argv[1]).resolve(), place)
    write_inputs(place)
