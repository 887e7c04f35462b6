// Key sets, for both encryption schemes. Keys, and the ciphertexts made with them, carry the set's
// fingerprint as the root attribute `fingerprint`. It catches mix-ups; it authenticates nothing.
#pragma once

#include "kernels/arith/chacha.h"
#include "output/output.h"

typedef struct {
    char text[33]; // 128 bits, in hexadecimal
} Fingerprint;

// A one-way function of the seed that the keys are made from.
Fingerprint fingerprint_of_seed(const Seed *seed);
Status fingerprint_read(const StoreFile *file, Fingerprint *fingerprint);
void fingerprint_write(Output *output, const Fingerprint *fingerprint);

// Refuses a file that belongs to another key set than `key`, which may be any file of a set.
Status key_set_match(const StoreFile *file, const StoreFile *key);
// Refuses --seed with a key that was made without it.
Status key_set_allow_seed(const Run *run, const StoreFile *key);
// Whoever guesses the number behind a key from `keygen --seed` can make that key again, so the
// mark of "not secret" passes from such a key to all that is encrypted or computed under it.
// `marked` is a copy of the run, for creating results: only --seed itself may fix the randomness.
void run_inherit_seeded(const StoreFile *input, Run *marked);

// What can be told of a key that has no checksums: its words look random, so a run of zeros among
// them has been wiped.
Status key_refuse_zeros(const StoreFile *key, const uint64_t *words, size_t count);

enum { KEY_SECRET, KEY_PUBLIC }; // a set's two files, in the order that they are committed
// A key replaces no existing file, and a secret one has mode 600.
OutputSpec key_file_spec(const char *path, const char *format, unsigned version, bool secret);
