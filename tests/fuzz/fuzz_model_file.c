// A public model with changed attributes, datasets and links, against a true proof.
#include "tests/fuzz/fuzz.h"

// A changed model has another id, so `verify` stops before the model's own proofs.
static void check_editions(Arena *arena, const char *path, Digest true_id) {
    PublicModel model;
    if (public_model_open(arena, path, &model) != STATUS_OK ||
        digest_equal(model.editions[model.count - 1].id, true_id))
        return;
    const Edition *last = &model.editions[model.count - 1];
    const Claim claim = edition_claim(&model, model.count - 1);
    double bits = 0;
    (void)claim_verify(&claim, DEFAULT_MIN_BITS, last->proof, last->proof_bytes, &bits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Script script = {data, size};
    const Example *example = script_example(&script);
    VerifyRequest request = example->request;
    const char **model = request.new_model ? &request.new_model : &request.model;
    *model = edited_copy(&arena, *model, &script);
    verify_like(example, &request);
    check_editions(&arena, *model,
                   request.new_model ? example->verified.new_model_id : example->verified.model_id);
    arena_free(&arena);
    return 0;
}
