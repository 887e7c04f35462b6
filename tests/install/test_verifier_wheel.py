"""`pip install` of the repository gives `tessera.verify`, with no MPI, CUDA or checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from chat_models import chat, prepare_chat, read_lines, write_lines
from round_trip import import_model

pytestmark = pytest.mark.slow

SOURCES = ("pyproject.toml", "CMakeLists.txt", "cmake", "src", "kernels", "analysis")
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")
AUDITOR = """
import json, sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "scipy", "transformers", "jinja2"]))
import tessera

claim = tessera.verify(open("proof.h5", "rb").read(), model="net.pub.h5", requests="served.jsonl")
told = {"package": tessera.__file__, "answer": claim.requests[0]["answer"]}
try:
    tessera.verify("proof.h5", model="net.pub.h5", expect="0" * 64)
except tessera.Rejected as error:
    told["rejected"] = str(error)
try:
    tessera.Prover("net.h5")
except ImportError as error:
    told["prover"] = str(error)
print(json.dumps(told | {"loaded": open("/proc/self/maps").read()}))
"""


def run(*words, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if "TESSERA" not in name}
    done = subprocess.run(
        [*map(str, words)], cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_from_a_git_url_verifies_and_shows_a_chat(tessera, tmp_path):
    repository, pip = tmp_path / "repository", (sys.executable, "-m", "pip")
    repository.mkdir()
    run("cp", "-r", *SOURCES, ".gitignore", repository, cwd=tessera.root)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run("git", *author, *words, cwd=repository)
    quick = "-DCMAKE_C_FLAGS_RELEASE=-O0"  # the program's own build optimises these sources
    run(*pip, "wheel", *OFFLINE, f"git+file://{repository}", cwd=tmp_path, CMAKE_ARGS=quick)
    shutil.rmtree(repository)
    (wheel,) = tmp_path.glob("tessera-*-py3-none-*.whl")
    run(*pip, "install", *OFFLINE, "--target", "site", wheel, cwd=tmp_path)
    assert (tmp_path / "site/tessera/py.typed").exists()

    import_model(tmp_path, *prepare_chat(tmp_path), "--max-tokens", 64)
    write_lines(tmp_path / "asked.jsonl", [{"messages": chat("hi"), "max_tokens": 3}])
    tessera("commit", "net.h5", "--no-hiding")
    tessera("answer", "net.h5", "--requests", "asked.jsonl", "-o", "served.jsonl")
    tessera("prove", "net.h5", "--requests", "served.jsonl", "-o", "proof.h5")
    told = json.loads(run(sys.executable, "-c", AUDITOR, cwd=tmp_path, PYTHONPATH="site"))
    assert told["package"].startswith(str(tmp_path / "site"))
    assert told["answer"] == read_lines(tmp_path / "served.jsonl")[0]["answer"]
    assert "not the expected one" in told["rejected"]
    assert "can only verify" in told["prover"]
    assert "site/tessera/libtessera.so" in told["loaded"]
    assert not [name for name in ("libmpi", "libcuda", "libnccl") if name in told["loaded"]]
