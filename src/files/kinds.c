#include "files/kinds.h"

#include <string.h>

#include "base/memory.h"

// analysis/tessera/result_file.py repeats those that are irreplaceable.
static const FileKind kinds[] = {
    {"tessera-commitment-key", "a commitment's key", .checksummed = true},
    {"tessera-commitment-top", .checksummed = true},
    {"tessera-public-model", "a model's public file"},
    {"tessera-data-commitment", "a commitment to data"},
    {"tessera-tfhe-secret-key", "a secret key", .checksummed = true},
    {"tessera-tfhe-evaluation-key", "an evaluation key", .checksummed = true},
    {"tessera-tfhe-ciphertexts", .checksummed = true},
    {"tessera-ckks-secret-key", "a secret key", .checksummed = true},
    {"tessera-ckks-public-key", "a public key", .checksummed = true},
    {"tessera-ckks-ciphertexts", .checksummed = true},
    {"tessera-checkpoint", .checksummed = true},
};

FileKind file_kind(const char *format) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].format, format) == 0)
            return kinds[i];
    return (FileKind){.format = format};
}
