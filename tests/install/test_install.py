"""The archive, the Python package and the verifier's build, as a user gets them."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from small_models import edited, write_perceptron

pytestmark = pytest.mark.slow

CONSUMER = """\
cmake_minimum_required(VERSION 3.22)
project(Consumer C)
find_package(Tessera 0.1 REQUIRED)
add_executable(blocks {source})
target_link_libraries(blocks Tessera::tessera)
"""
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")


def run(*command, status=0, cwd=None, **variables):
    result = subprocess.run(
        [*map(str, command)], cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(module_tessera):
    """CPack's archive, unpacked where no build has been."""
    directory = module_tessera.directory
    run("cpack", "--config", module_tessera.program.parent / "CPackConfig.cmake", "-B", directory)
    (archive,) = directory.glob("tessera-*.tar.gz")
    with tarfile.open(archive) as file:
        assert not [member for member in file if member.linkname.startswith(("/", ".."))]
    run("tar", "xf", archive, "-C", directory)
    return (directory / archive.name.removesuffix(".tar.gz")).rename(directory / "a prefix")


def test_the_installed_copy_runs_the_demo_without_the_checkout(prefix, tessera, tmp_path):
    """The checkout is hidden under an empty mount, but for the interpreter's own packages."""
    hide = """
        mkdir kept && mount --bind "$PYTHON_HOME" kept && mount -t tmpfs tmpfs "$CHECKOUT" &&
        mkdir -p "$PYTHON_HOME" && mount --bind kept "$PYTHON_HOME" && exec "$@"
    """
    alone = ("unshare", "--map-root-user", "--mount")
    can_hide = subprocess.run([*alone, "true"], capture_output=True).returncode == 0
    data, program = prefix / "share/tessera", prefix / "bin/tessera"
    places = {"cwd": tmp_path, "CHECKOUT": str(tessera.root), "PYTHON_HOME": sys.prefix}
    demo = (sys.executable, data / "jobs/demo/run.py", program, "--backend", "cpu")
    printed = run(*((*alone, "sh", "-c", hide, "sh") if can_hide else ()), *demo, **places)
    assert printed.count("verified: ") == printed.count("128 bits of security") == 2
    before, after = map(float, re.findall(r"loss ([\d.]+) on", printed))
    assert after < before
    script = run(program, "submit", data / "jobs/demo/job.yaml", "--gpus-per-node=0", "--dry-run")
    assert f"'{program}' run job.yaml" in script
    if not can_hide:
        pytest.skip("ran beside the checkout: cannot make a mount namespace")


def test_cmake_and_pkg_config_find_the_library(prefix, tessera, tmp_path):
    source = tessera.root / "examples/blocks.c"
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER.format(source=f'"{source}"'))
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    (library,) = (path.parent for path in prefix.rglob("pkgconfig"))
    paths = {"PKG_CONFIG_PATH": str(library / "pkgconfig"), "LD_LIBRARY_PATH": str(library)}
    build = 'eval cc \'"$0"\' "$(pkg-config --cflags --libs tessera)" -o blocks && ./blocks cpu'
    printed = run("sh", "-c", build, source, cwd=tmp_path, **paths)
    assert printed == run(tmp_path / "build/blocks", "cpu") != ""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_pip_installs_the_python_package(tessera, tmp_path, origin):
    checkout, pip = tmp_path / "checkout", (sys.executable, "-m", "pip")
    shutil.copytree(tessera.root / "analysis", checkout / "analysis")
    if origin == "wheel":
        run(*pip, "wheel", *OFFLINE, checkout / "analysis", "-w", tmp_path)
        (source,) = tmp_path.glob("tessera-*.whl")
    else:
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run("git", *author, *words, cwd=checkout)
        source = f"git+file://{checkout}#subdirectory=analysis"
    run(*pip, "install", *OFFLINE, "--target", tmp_path / "site", source)
    where = "import tessera.importer.command, tessera.report.command as c; print(c.__file__)"
    printed = run(sys.executable, "-c", where, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert printed.startswith(str(tmp_path / "site"))


def test_the_verifiers_own_build_accepts_and_rejects(tessera, tmp_path):
    build = tessera.program.parent / "verifier"
    quick = "-DCMAKE_C_FLAGS_RELEASE=-Og"  # the program's own build optimises these sources
    run(tessera.root / "run", "verifier", "--offline", quick, TESSERA_BUILD=str(build))
    libraries = run("readelf", "--dynamic", build / "tessera")
    assert "libhdf5" in libraries
    assert not [name for name in ("libmpi", "libgomp", "libnccl", "libyaml") if name in libraries]

    def flip_a_bit(file):
        file["proof"][100] ^= 1

    write_perceptron(tmp_path)
    tessera("commit", "net.h5")
    tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
    edited(tmp_path / "proof.h5", tmp_path / "bad.h5", flip_a_bit)
    for proof, status in (("proof.h5", 0), ("bad.h5", 1)):
        run(build / "tessera", "verify", proof, "--model=net.pub.h5", cwd=tmp_path, status=status)
    assert (
        run(build / "tessera", "info", tmp_path / "proof.h5") == tessera("info", "proof.h5").stdout
    )
