"""The pages' links lead somewhere, and the worked example does what its page says."""

import re
import subprocess
import sys
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_tiny_proof_gives_three_and_nothing_else(tessera):
    text = (ROOT / "docs" / "architecture.md").read_text().partition("## A tiny proof")[2]
    script, commands = re.findall(r"```\w+\n(.*?)```", text, re.S)
    subprocess.run([sys.executable, "-c", script], cwd=tessera.directory, check=True)
    commit, prove, verify = (line.split()[1:] for line in commands.splitlines())
    for words in (commit, prove, verify):
        tessera(*words)
    with h5py.File(tessera.directory / "proof.h5", "r+") as proof:
        assert proof["outputs/out"][...].tolist() == [[3]]
        proof["outputs/out"][0, 0] = 4
    tessera(*verify, status=1)
