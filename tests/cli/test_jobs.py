"""`run`, `submit` and sweeps, without a scheduler."""

import json
import re
import subprocess

import numpy as np
import pytest

from small_models import write_perceptron

JOB = """\
steps:
  - ntt: {input: x.npy, output: out/spectrum.h5}
  - merkle:
      input: out/spectrum.h5:/values
      open: [1, 2]
      digests: yes
      cap-height: 1
      output: out/tree.h5
"""
AWKWARD = 'it\'s a "$HOME" `job` #1 @SETUP@'


def write_job(directory, text=JOB, name="job.yaml"):
    directory.mkdir(exist_ok=True)
    np.save(directory / "x.npy", np.arange(64).reshape(8, 8))
    (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory / name


def skipped(result):
    return [step["skipped"] for step in result.json["steps"]]


def test_a_job_equals_its_commands(tessera, tmp_path, contents):
    job = write_job(tmp_path / "elsewhere")
    steps = tessera("run", job, "--json", ranks=2).json["steps"]
    assert [step["command"] for step in steps] == ["ntt", "merkle"]
    tessera("ntt", "elsewhere/x.npy", "-o", "s.h5")
    tessera("merkle", "s.h5:/values", "--open=1,2", "--digests", "--cap-height", 1, "-o", "t.h5")
    assert contents(job.parent / "out/tree.h5") == contents(tmp_path / "t.h5")


def test_a_rerun_does_only_what_changed(tessera, tmp_path):
    job = write_job(tmp_path)
    assert skipped(tessera("run", job, "--json")) == [False, False]
    assert skipped(tessera("run", job, "--json", ranks=2)) == [True, True]
    (tmp_path / "out/tree.h5").unlink()
    assert skipped(tessera("run", job, "--json")) == [True, False]
    for height in ("2", "1"):
        job.write_text(JOB.replace("height: 1", f"height: {height}"))
        assert skipped(tessera("run", job, "--json")) == [True, False]
    np.save(tmp_path / "x.npy", np.ones((8, 8)))
    assert skipped(tessera("run", job, "--json")) == [False, False]
    assert skipped(tessera("run", job, "--json", "--force")) == [False, False]


def test_a_failed_step_is_named_and_tried_again(tessera, tmp_path):
    job = write_job(tmp_path, JOB.replace("[1, 2]", "[99]"))
    assert "job.yaml:3: merkle: " in tessera("run", job, status=2).stderr
    job.write_text(JOB)
    assert skipped(tessera("run", job, "--json")) == [True, False]


@pytest.mark.parametrize(
    "data",
    [
        JOB.replace("\n", "\r\n").encode("utf-8-sig"),
        JOB.encode("utf-16"),
        ("--- # a study\n" + JOB + "...\n").encode(),
        JOB.replace("output: out/tree.h5", "'output': \"./out/tree.h5\"  ").encode(),
    ],
)
def test_files_as_editors_save_them(tessera, tmp_path, data):
    tessera("run", write_job(tmp_path, data))
    assert (tmp_path / "out/tree.h5").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            JOB.replace("cap-height", "cap_hieght"),
            ":7: unknown key 'cap_hieght'; the nearest is 'cap-",
        ),
        (JOB.replace("merkle", "merkel"), ":3: unknown command 'merkel'; the nearest is 'merkle'"),
        (JOB.replace("steps", "step"), ":1: unknown key 'step'; the nearest is 'steps'"),
        (JOB.replace("height: 1", "height: high"), ":7: 'cap-height' takes a whole number"),
        (JOB.replace("height: 1", "height:"), ":7: 'cap-height' takes one value"),
        (JOB.replace("yes", "maybe"), ":6: 'digests' takes true or false"),
        (JOB.replace(", output: out/spectrum.h5", ""), ":2: 'output' is missing"),
        (JOB.replace("spectrum.h5:", "spectra.h5:"), ":4: out/spectra.h5 does not exist"),
        (JOB + "      output: again.h5\n", ":9: 'output' is given twice"),
        (JOB.replace("      ", "    "), ":3: a step is one command"),
        (JOB.replace("      open", "\topen"), "spaces, not tabs"),
        (JOB.replace("open: ", "open:\u00a0"), "no-break spaces"),
        (JOB + "  - run: {input: job.yaml}\n", ":9: a job cannot start another job"),
        (JOB + "---\n" + JOB, ":10: a second document"),
        (JOB.encode() + b"# caf\xe9\n", "save the file as UTF-8"),
        ("steps: " + "[" * 100_000, ":1: nested too deeply"),
        ("steps: &loop [*loop]\n", ":1: a step is one command"),
        (JOB + "#" * 300_000, "past the limit"),
        ("# nothing\n", "is empty"),
        ("sweep: {rank: [1]}\n" + JOB, ":1: unknown key 'rank'; the nearest is 'ranks'"),
        ("sweep: {ranks: [2, 3]}\n" + JOB, ":4: merkle needs a power of two of ranks, not 3"),
        ("sweep: {ranks: 1, project: 8}\n" + JOB, "only bench steps"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_mistake_names_its_line_before_any_work(tessera, tmp_path, text, message):
    assert message in tessera("run", write_job(tmp_path, text), status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.yaml", "x.npy"]


def test_the_rank_count_is_checked_before_any_work(tessera, tmp_path):
    assert "not 3" in tessera("run", write_job(tmp_path), ranks=3, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_sweep_gives_each_point_its_ranks_and_directory(tessera, tmp_path, contents):
    setup = "setup:\n  - ntt: {input: x.npy, output: x4.h5}\n"
    text = "sweep: {ranks: [1, 2], sizes: [4]}\n" + setup + JOB.replace("x.npy", "x$size.h5")
    job = write_job(tmp_path, text)
    arguments = ("run", job, "--json", "--launcher", tessera.launcher)
    assert [point["skipped"] for point in tessera(*arguments).json["points"]] == [False] * 3
    trees = [tmp_path / f"results/strong-size4-ranks{ranks}/out/tree.h5" for ranks in (1, 2)]
    assert contents(trees[0]) == contents(trees[1])
    assert tessera("info", trees[1], "--json").json["run"]["ranks"] == 2
    trees[1].unlink()
    assert [point["skipped"] for point in tessera(*arguments).json["points"]] == [True, True, False]
    assert "starts its own ranks" in tessera("run", job, ranks=2, status=2).stderr


def test_submit_takes_the_most_ranks_that_the_steps_allow(tessera, tmp_path):
    shape = ("--nodes", 3, "--gpus-per-node", 4, "--dry-run")
    result = tessera("submit", write_job(tmp_path), *shape, backend=None)
    assert "8 ranks on 12 GPUs, which leaves 4 idle" in result.stderr
    for text in (
        "--gpus-per-node=4\n",
        "--ntasks-per-node=4\n",
        "--gpu-bind=none\n",
        "--ntasks=8 ",
    ):
        assert text in result.stdout
    assert "--backend=cuda" in result.stdout
    assert "not 6" in tessera("submit", "job.yaml", *shape, "--ranks", 6, status=2).stderr
    assert "more nodes" in tessera("submit", "job.yaml", *shape, "--ranks", 16, status=2).stderr
    assert "--time takes" in tessera("submit", "job.yaml", *shape, "--time=2h", status=2).stderr
    write_job(tmp_path, "steps:\n  - doctor:\n")
    assert tessera("submit", "job.yaml", *shape, "--json").json["ranks"] == 12


def test_the_shipped_site_files_are_accepted(tessera, tmp_path):
    sites = list((tessera.root / "slurm/sites").iterdir())
    assert sites
    for site in sites:
        arguments = ("--gpus-per-node", 8, "--site", site, "--dry-run")
        script = tessera("submit", write_job(tmp_path), *arguments).stdout
        assert "#SBATCH --partition=" in script
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize("line", ["launcher: mpirun\xa0--bind-to none", "setup: [export\xa0A=1]"])
def test_a_pasted_no_break_space_is_refused_before_the_queue(tessera, tmp_path, line):
    (tmp_path / "site.yaml").write_text(f"partition: gpu\n{line}\n", encoding="utf-8")
    arguments = ("--gpus-per-node", 8, "--site", "site.yaml", "--dry-run")
    refused = tessera("submit", write_job(tmp_path), *arguments, status=2).stderr
    assert "site.yaml:2:" in refused
    assert "no-break space" in refused


def test_names_stay_text_in_the_script(tessera, tmp_path):
    job = write_job(tmp_path / AWKWARD, name=AWKWARD + "\\\ntouch injected")
    site = {"account": AWKWARD, "modules": [AWKWARD], "launcher": tessera.launcher}
    (tmp_path / "site.yaml").write_text(json.dumps(site))
    arguments = ("--gpus-per-node", 0, "--ranks", 2, "--site", "site.yaml", "--dry-run")
    script = tessera("submit", job, *arguments).stdout
    module = 'module() { printf %s "$2" >loaded; }\n'
    subprocess.run(["bash", "-c", module + script], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "loaded").read_text() == AWKWARD
    assert (job.parent / "out/tree.h5").exists()
    assert not list(tmp_path.rglob("injected"))
    job = write_job(tmp_path / "back\\slash")
    assert "rename it" in tessera("submit", job, *arguments, status=2).stderr


def test_submit_checks_memory_with_plan(tessera, tmp_path):
    write_perceptron(tmp_path, inputs=1024, hidden=4096, samples=4096)
    (tmp_path / "job.yaml").write_text(
        "steps:\n- prove: {model: net.h5, input: x.npy, output: p.h5}"
    )
    (tmp_path / "site.yaml").write_text("gpu-memory: 1")
    submit = ("submit", "job.yaml", "--gpus-per-node", 1, "--dry-run")
    peak = tessera("plan", "net.h5", "--batch", 4096, "--json").json["peak_bytes_a_rank"]
    assert f"needs {peak / 2**30:.2f} GiB per rank" in tessera(*submit).stderr
    advice = tessera(*submit, "--site", "site.yaml", status=2).stderr
    tessera(*submit, "--site", "site.yaml", "--nodes", re.search(r"use (\d+) ranks", advice)[1])
