#include "verifier/verdict.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/unicode.h"
#include "verifier/lineage.h"

// Honest inputs keep 8 bits or more.
#define NOTABLE_ROUNDING 0x1p-6

bool all_hide(const Claim *claim, const bool hides[ROLES]) {
    bool all = true;
    for (int role = 0; role < ROLES; role++)
        all &= !claim->bindings[role].present || hides[role];
    return all;
}

void hides_after_training(bool hides[ROLES]) {
    hides[ROLE_NEW_MODEL] &= hides[ROLE_MODEL] || hides[ROLE_DATA];
    hides[ROLE_MODEL] &= hides[ROLE_NEW_MODEL];
    hides[ROLE_STATE] &= hides[ROLE_MODEL];
    hides[ROLE_NEW_STATE] &= hides[ROLE_NEW_MODEL];
}

static const char *requests_statement(Arena *arena, const Claim *claim) {
    const size_t count = claim->requests.count, greedy = requests_count_greedy(claim->requests);
    const char *best =
        claim->within ? arena_printf(arena, "has a logit within %.15g of the causal model's best",
                                     (double)claim->within / MILLION)
                      : "is the causal model's first choice";
    const char *drawn = "is the one that its seed draws from the causal model";
    const char *rule = greedy == count ? best
                       : greedy == 0   ? drawn
                                       : arena_printf(arena, "%s (%zu greedy) or %s (%zu sampled)",
                                                      best, greedy, drawn, count - greedy);
    return arena_printf(arena,
                        "in the answer%s to %s, each token %s, and each answer ends at "
                        "its first stop token or at its limit",
                        count > 1 ? "s" : "", text_counted(arena, count, "request"), rule);
}

static const char *each_of(Arena *arena, size_t count, const char *things) {
    return count > 1 ? arena_printf(arena, "each of %s", things) : things;
}

const char *verdict_statement(Arena *arena, const Claim *claim) {
    if (claim->kind == CLAIM_TRAINING)
        return training_statement(arena, claim);
    if (claim->requests.count)
        return requests_statement(arena, claim);
    const char *samples = text_counted(
        arena, claim->samples,
        arena_printf(arena, "%s %s", claim->bindings[ROLE_DATA].present ? "private" : "public",
                     claim->generated ? "prompt" : "sample"));
    if (claim->generated)
        return arena_printf(
            arena, "%s is the causal model's first choice after those before it, for %s",
            each_of(arena, claim->generated, text_counted(arena, claim->generated, "token")),
            each_of(arena, claim->samples, samples));
    if (claim->graph->tokens)
        return arena_printf(
            arena, "the outputs are the causal model's exact result at %s, on %s",
            each_of(arena, claim_prompt(claim), text_counted(arena, claim_prompt(claim), "place")),
            samples);
    return arena_printf(arena, "the outputs are the model's exact result on %s", samples);
}

// The model's owner chose it, and must not be able to start a line of the verdict with it.
static const char *short_name(Arena *arena, const Node *output) {
    enum { MOST_BYTES = 40 };
    char *name = arena_printf(arena, "%.*s%s", MOST_BYTES, output->name,
                              strlen(output->name) > MOST_BYTES ? "..." : "");
    unicode_mask_unprintable(name);
    return name;
}

static const char **add_graph_caveats(Arena *arena, const Verified *verified, const char **next) {
    const Influence *influence = &verified->influence;
    const size_t weights = nodes_elements(verified->claim.graph->weights);
    if (influence->reaching_weights < weights)
        *next++ = arena_printf(arena, "%zu of the %zu secret weights reach no output",
                               weights - influence->reaching_weights, weights);
    if (influence->output_without_weight)
        *next++ = arena_printf(arena, "the output \"%s\" depends on no secret weight",
                               short_name(arena, influence->output_without_weight));
    if (influence->output_without_input)
        *next++ = arena_printf(arena, "the output \"%s\" depends on no input",
                               short_name(arena, influence->output_without_input));
    if (verified->compared_inputs && verified->rounding.share > NOTABLE_ROUNDING)
        *next++ = arena_printf(arena,
                               "the model rounds the given samples by up to %.0f%% of their "
                               "largest value, so quite different ones would match too",
                               100 * verified->rounding.share);
    return next;
}

static const char **add_new(const char **caveats, const char **next, const char **more) {
    for (; *more; more++) {
        const char **same = caveats;
        while (same < next && strcmp(*same, *more) != 0)
            same++;
        if (same == next)
            *next++ = *more;
    }
    return next;
}

static const char **add_request_caveats(Arena *arena, const Verified *verified, const char **next) {
    const Claim *claim = &verified->claim;
    const size_t count = claim->requests.count, others = count - verified->compared_requests;
    size_t unopened = 0;
    for (size_t i = 0; i < count; i++)
        unopened += !claim->requests.at[i].prompt.at;
    if (others == count)
        *next++ = "the prompts, seeds and limits are the prover's; give --requests to compare them "
                  "with your own";
    else if (others)
        *next++ = arena_printf(arena,
                               "--requests lacks %zu of the %zu requests, whose prompts, "
                               "seeds and limits are therefore the prover's",
                               others, count);
    if (claim->within)
        *next++ =
            arena_printf(arena,
                         "at each place of a greedy answer, the prover could choose among all "
                         "tokens within %.15g of the best",
                         (double)claim->within / MILLION);
    if (unopened)
        *next++ = arena_printf(arena,
                               "%zu private prompt%s not checked: any prompt of the same length "
                               "may have been used",
                               unopened, unopened > 1 ? "s were" : " was");
    if (claim->bindings[ROLE_DATA].present && !verified->hides[ROLE_DATA])
        *next++ = "the private prompts are not hidden";
    return next;
}

static bool any_wastes_queries(const Verified *verified) {
    bool wastes = verified->wastes_queries;
    for (size_t i = 0; verified->lineage && i < verified->lineage->count; i++)
        wastes |= verified->lineage->links[i].verified.wastes_queries;
    return wastes;
}

const char **verdict_caveats(Arena *arena, const Verified *verified) {
    const Lineage *lineage = verified->lineage;
    const size_t links = lineage ? lineage->count : 0;
    const char **caveats = ARENA_ALLOC(arena, const char *, (links + 1) * MAX_CAVEATS + 1);
    const char **next = add_graph_caveats(arena, verified, caveats);
    if (verified->claim.requests.count)
        next = add_request_caveats(arena, verified, next);
    if (verified->claim.kind == CLAIM_TRAINING) {
        next = add_new(caveats, next, training_caveats(arena, verified));
        next = add_new(caveats, next,
                       (const char *[]){state_caveat(arena, verified, links > 0), NULL});
    }
    for (size_t i = 0; i < links; i++) {
        const Link *link = &lineage->links[i];
        const char *of_state = state_caveat(arena, &link->verified, i > 0);
        next = add_new(caveats, next, training_caveats(arena, &link->verified));
        if (of_state)
            *next++ = arena_printf(arena, "in %s, %s", link->path, of_state);
    }
    if (any_wastes_queries(verified))
        *next = "it rests on a proof of format 1, whose security is up to one bit under the "
                "figure given";
    return caveats;
}
