"""All that differs between the formats of proofs and commitments (protocol.md, Formats)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    version: int
    wide_digit_bits: int
    lg_max_columns: int
    lg_max_length: int
    virtual_remainders: bool
    keys_imply_ranges: bool
    splits_matrices: bool
    constrains_targets: bool
    has_forks: bool
    segments_per_fork: int
    reduces_claims: bool
    discards_work_hash: bool
    binds_formats: bool

    def label(self, text: str) -> bytes:
        """A name that separates hashes, with the version in place of `{}`."""
        return text.format(self.version).encode() + b"\0"


FORMATS = {
    1: Format(
        version=1,
        wide_digit_bits=16,
        lg_max_columns=48,
        lg_max_length=35,
        virtual_remainders=False,
        keys_imply_ranges=False,
        splits_matrices=False,
        constrains_targets=False,
        has_forks=False,
        segments_per_fork=0,
        reduces_claims=False,
        discards_work_hash=False,
        binds_formats=False,
    ),
    2: Format(
        version=2,
        wide_digit_bits=22,
        lg_max_columns=25,
        lg_max_length=38,
        virtual_remainders=True,
        keys_imply_ranges=True,
        splits_matrices=True,
        constrains_targets=True,
        has_forks=True,
        segments_per_fork=4,
        reduces_claims=True,
        discards_work_hash=True,
        binds_formats=True,
    ),
}
