// `tessera convert`. It runs on the CPU: there is nothing to compute but the masks behind seeds.
#include "ckks/seal/convert.h"
#include "cli/encrypted.h"

static Status check_convert(const Options *options) {
    static const char *const for_import[] = {"key", "as", "count", "max-norm"};
    if (option_given(options, "to") == option_given(options, "from"))
        return FAIL(STATUS_BAD_INPUT, "give either --to seal or --from seal");
    if (option_given(options, "to")) {
        for (size_t i = 0; i < COUNT_OF(for_import); i++)
            TRY(option_refuse(options, for_import[i], "--from seal"));
        return STATUS_OK;
    }
    if (!(option_real(options, "max-norm") > 0))
        return FAIL(STATUS_BAD_INPUT, "--max-norm must be positive");
    TRY(option_refuse(options, "compression", "--to seal"));
    return option_refuse(options, "seal-minor", "--to seal");
}

static Status convert_to_seal(const Call *call, Device *cpu, Arena *arena) {
    SealWriter writer = {.path = option_text(call->options, "output"),
                         .minor = (unsigned)option_number(call->options, "seal-minor"),
                         .zstd = option_choice(call->options, "compression") == 1};
    CkksFile file;
    Run run = *call->run;
    TRY(ckks_file_open(arena, option_text(call->options, "input"), &file));
    run_inherit_seeded(&file.store, &run);
    if (file.store.seeded)
        log_warning("SEAL's format has no place for the mark of \"not secret\"; "
                    "`convert --from seal --key` puts it back");
    TRY(seal_export(arena, cpu, &file, run.force, &writer));
    summary_count(call->summary, "seal_objects", writer.count);
    return STATUS_OK;
}

static Status convert_from_seal(const Call *call, Device *cpu, Arena *arena) {
    const char *key_path = option_text(call->options, "key");
    CkksFile key;
    Run run = *call->run;
    if (key_path) {
        TRY(ckks_file_open(arena, key_path, &key));
        run_inherit_seeded(&key.store, &run);
    }
    const SealImport import = {.path = option_text(call->options, "input"),
                               .key = key_path ? &key : NULL,
                               .output_path = option_text(call->options, "output"),
                               .content = (CkksContent)option_choice(call->options, "as"),
                               .count = option_number(call->options, "count"),
                               .max_norm = option_real(call->options, "max-norm")};
    TRY(seal_import(arena, &run, cpu, &import));
    StoreFile result;
    TRY(store_open(arena, import.output_path, NULL, CKKS_FORMAT_VERSION, &result));
    summary_text(call->summary, "format", "%s", result.format);
    return describe_ckks(&result, call->summary);
}

static Status run_convert(Call *call) {
    Device cpu;
    Arena arena = {0};
    TRY(device_open(&cpu, BACKEND_CPU, 0));
    const Status status = option_given(call->options, "to") ? convert_to_seal(call, &cpu, &arena)
                                                            : convert_from_seal(call, &cpu, &arena);
    arena_free(&arena);
    device_close(&cpu);
    return status;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "FILE", "CKKS keys or ciphertexts", .required = true,
     .positional = true},
    {"to", OPTION_CHOICE, "seal", .help = "write Microsoft SEAL's serialisation"},
    {"from", OPTION_CHOICE, "seal", .help = "read it"},
    {"output", OPTION_OUTPUT, "FILE", "the result", .required = true},
    {"key", OPTION_INPUT, "FILE",
     .help = "a file of the same key set, for its parameters and fingerprint"},
    {"as", OPTION_CHOICE, "gallery|queries|scores", "what the ciphertexts are",
     .fallback = "gallery"},
    {"count", OPTION_NUMBER, "N",
     "vectors in the gallery (default: one full block), or queries (default: 1)", .min = 1,
     .max = (uint64_t)1 << 48},
    {"max-norm", OPTION_REAL, "X", "no encrypted vector is longer", .fallback = "1"},
    {"compression", OPTION_CHOICE, "none|zstd", "of what is written", .fallback = "none"},
    {"seal-minor", OPTION_NUMBER, "N", "write for SEAL 4.N; those before 4.4 load only their own",
     "3", .max = 255},
    {0},
};

const Command convert_command = {
    .name = "convert",
    .purpose = "Convert CKKS parameters, keys and ciphertexts to or from Microsoft SEAL",
    .details = "A SEAL file is objects saved one after another: the parameters, and then a secret\n"
               "key, or public and relinearisation keys, or ciphertexts.",
    .options = options,
    .placement = ON_HOST,
    .run = run_convert,
    .check = check_convert,
};
