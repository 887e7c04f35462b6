"""Writes the calibration text and the prompt's token ids for job.yaml.

usage: python prepare.py TEXT_FILE PROMPT    The file, of 1,000 words or more, calibrates.
"""

import shutil
import sys

import numpy as np
from tokenizers import Tokenizer

MODEL = "openai-community/gpt2"


def main(text_file: str, prompt: str) -> None:
    np.save("prompt.npy", [Tokenizer.from_pretrained(MODEL).encode(prompt).ids])
    shutil.copyfile(text_file, "calibration.txt")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
