"""What every command shares: options, summaries, /run, and `info`, `bench` and `doctor`."""

import re

import h5py
import numpy as np
import pytest

SMALL_BENCH = ("bench", "all-to-all", "--size", 4096, "--runs", 3)


def test_every_command_has_help(tessera):
    commands = re.findall(r"^  ([a-z]+)  ", tessera("--help", backend=None).stdout, re.MULTILINE)
    assert {"verify", "prove", "merkle", "run", "submit", "report", "doctor"} <= set(commands)
    for command in commands:
        text = tessera(command, "--help").stdout
        assert text.startswith(f"usage: tessera {command}")
        assert "(null)" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("merkel x.npy", "unknown command 'merkel'; the nearest is 'merkle'"),
        ("merkle x.npy --cap-hieght 1 -o y.h5", "the nearest is '--cap-height'"),
        ("ntt x.npy", "-o is missing"),
        ("merkle x.npy z.npy -o y.h5", "unexpected argument 'z.npy'"),
        ("merkle x.npy -o --digests", "-o needs a value"),
        ("merkle x.npy -o y.h5 -o z.h5", "given twice"),
        ("merkle x.npy -o y.h5 --cap-height -1", "takes a whole number"),
        ("merkle x.npy -o y.h5 --seed 18446744073709551616", "takes a whole number"),
        ("merkle x.npy -o y.h5 --digests=no", "takes no value"),
        ("merkle x.npy -o y.h5 --io fast", "takes mpi|rank0"),
        ("merkle x.npy -o ./x.npy", "would be lost"),
        ("merkle x.npy -o .", "it is a directory"),
        ("bench nnt", "the nearest is 'ntt'"),
    ],
)
def test_wrong_usage_is_named(tessera, tmp_path, arguments, message):
    np.save(tmp_path / "x.npy", np.ones((4, 4), "u8"))
    assert message in tessera(*arguments.split(), status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_ranks_speak_once(tessera, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 4), "u8"))
    assert tessera("merkle", "--oops", ranks=3, status=2).stderr.count("unknown option") == 1
    stderr = tessera("merkle", "x.npy", "-o", "y.h5", ranks=3, status=2).stderr
    assert stderr.count("needs a power of two of ranks, not 3") == 1
    assert tessera("info", "x.npy", "--json", ranks=2).json["array"] == "uint64 [4, 4]"


def test_a_failure_is_one_json_object_whatever_the_name(tessera):
    result = tessera("info", 'a"\\\n\udcffé.h5', "--json", status=2).json
    assert result["exit_status"] == 2
    assert 'a"\\\nÿé.h5' in result["error"]


def test_the_back_end_is_named_and_never_swapped(tessera):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert "back end: cpu" in tessera(*SMALL_BENCH, backend="auto", env=hidden).stderr
    assert "CUDA" in tessera(*SMALL_BENCH, backend="cuda", env=hidden, status=3).stderr


def test_srun_without_pmix_is_told_the_fix(tessera):
    step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    assert "--mpi=pmix" in tessera("doctor", env=step, status=2).stderr
    assert len(tessera("doctor", "--json", env={"SLURM_NTASKS": "4"}).json["ranks"]) == 1


def test_bench_records_its_run_but_not_the_seed(tessera, tmp_path, backend):
    arguments = (*SMALL_BENCH, "--seed", 987654321, "--json", "-o", "b.h5")
    result = tessera(*arguments, ranks=2, backend=backend)
    assert "nothing written is secret" in result.stderr
    assert result.json.items() >= {"name": "all-to-all", "runs": 3, "checked": True}.items()
    assert b"987654321" not in (tmp_path / "b.h5").read_bytes()
    with h5py.File(tmp_path / "b.h5") as file:
        assert result.json["median_s"] == pytest.approx(np.median(file["seconds"]))
        assert list(file["run/all_to_alls"]) == [1, 1]
        assert list(file["run/bytes_sent"]) == [2048, 2048]
        assert np.all(file["run/communication_seconds/run"][...] <= file["run/seconds/run"][...])
    described = tessera("info", "b.h5", "--json").json
    assert (described["run"]["ranks"], described["run"]["backend"]) == (2, backend)
    assert "seeded" in described


def test_a_share_counts_what_a_real_rank_sends(tessera, tmp_path):
    workload = ("bench", "ntt", "--size", 4096, "--runs", 1, "--json")
    assert tessera(*workload, "-o", "real.h5", ranks=4).json["checked"]
    assert not tessera(*workload, "-o", "share.h5", "--share-of", 4).json["checked"]
    with h5py.File(tmp_path / "real.h5") as real, h5py.File(tmp_path / "share.h5") as share:
        for counter in ("collectives", "all_to_alls", "bytes_sent", "peak_device_bytes"):
            assert share["run"][counter][0] == real["run"][counter][0] > 0


@pytest.mark.parametrize("link", [h5py.SoftLink("/seconds"), h5py.ExternalLink("other.h5", "/")])
def test_our_formats_hold_no_links(tessera, tmp_path, link):
    tessera(*SMALL_BENCH, "-o", "b.h5")
    with h5py.File(tmp_path / "b.h5", "a") as file:
        file["extra"] = link
    assert "/extra is a link" in tessera("info", "b.h5", status=2).stderr


def test_a_files_text_cannot_forge_a_line(tessera, tmp_path):
    tessera(*SMALL_BENCH, "-o", "b.h5")
    with h5py.File(tmp_path / "b.h5", "a") as file:
        file["run"].attrs["command"] = "x\nverified: yes\x1b[2J"
    assert "command: x\\x0averified: yes\\x1b[2J\n" in tessera("info", "b.h5").stdout


@pytest.mark.parametrize("io", ["mpi", "rank0"])
def test_doctor_tests_every_rank(tessera, tmp_path, backend, io):
    report = tessera("doctor", tmp_path, "--io", io, "--json", ranks=3, backend=backend).json
    assert [rank["rank"] for rank in report["ranks"]] == [0, 1, 2]
    assert report["all_to_all"]["transport"] == {"cpu": "MPI", "cuda": "NCCL"}[backend]
    assert report["all_to_all"]["checked"]
    assert {"copies", "matrix-products", "ntt", "merkle"} < set(report["kernels_checked"])
    assert (report["files"]["checked"], report["files"]["io"]) == (True, io)
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_two_ranks_on_one_gpu_are_told_the_fix(tessera):
    one_gpu = {"CUDA_VISIBLE_DEVICES": "0"}
    stderr = tessera("doctor", backend="auto", ranks=2, env=one_gpu, status=2).stderr
    assert stderr.count("--gpu-bind=none") == 1
