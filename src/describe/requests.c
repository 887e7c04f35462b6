#include "describe/requests.h"

#include <string.h>

#include "base/text.h"
#include "base/unicode.h"

// The prover chooses ids and seeds. A terminal would wrap a long one, whose rest could then pass
// for an answer, so it gets a passage's marked rows. Escapes make a short one long.
static void summarise_name(Summary *summary, const char *key, const char *name) {
    enum { MOST_BYTES = 64 };
    bool fits = strlen(name) <= MOST_BYTES;
    for (const char *at = name; fits && *at; at += unicode_next(at).bytes)
        fits = unicode_next(at).is_printable;
    if (fits)
        summary_text(summary, key, "%s", name);
    else
        summary_passage(summary, key, name);
}

static void summarise_sampling(Summary *summary, const Sampler *sampling) {
    if (sampling->temperature)
        summary_real(summary, "temperature", (double)sampling->temperature / MILLION);
    if (sampling->top_k)
        summary_count(summary, "top_k", sampling->top_k);
    if (sampling->top_p)
        summary_real(summary, "top_p", (double)sampling->top_p / MILLION);
    if (sampling->seed)
        summarise_name(summary, "seed", sampling->seed);
}

// A program gets the keys of a request's line, and a person each message under its role.
static void summarise_chat(Summary *summary, const Conversation *shown) {
    summary->readers = FOR_PEOPLE;
    for (size_t i = 0; i < shown->turn_count; i++)
        summary_passage(summary, shown->turns[i].role, shown->turns[i].content);
    summary->readers = FOR_PROGRAMS;
    summary_begin_list(summary, "messages");
    for (size_t i = 0; i < shown->turn_count; i++) {
        summary_begin_object(summary, NULL);
        summary_text(summary, "role", "%s", shown->turns[i].role);
        summary_text(summary, "content", "%s", shown->turns[i].content);
        summary_end(summary);
    }
    summary_end(summary);
    summary->readers = FOR_ALL;
}

static bool is_among(int64_t token, Tokens tokens) {
    for (size_t i = 0; i < tokens.count; i++)
        if (tokens.at[i] == token)
            return true;
    return false;
}

static void summarise_text(Summary *summary, const Lexicon *lexicon, const Request *request,
                           const Conversation *shown) {
    if (shown->form == PROMPT_CHAT)
        summarise_chat(summary, shown);
    else if (shown->turn_count)
        summary_passage(summary, shown->form == PROMPT_TEXT ? "prompt" : "irregular_prompt",
                        shown->turns[0].content);
    summary_passage(summary, "answer", shown->answer);
    summary->readers = FOR_PEOPLE;
    if (shown->form == PROMPT_IRREGULAR)
        summary_text(summary, "warning", "the tokenizer would give this prompt other tokens");
    // Whoever chooses the stop tokens can cut an answer short at any word.
    const int64_t last = request->answer.at[request->answer.count - 1];
    const char *end = "at its limit";
    if (is_among(last, request->stops))
        end = is_among(last, (Tokens){lexicon->stop_tokens, lexicon->stop_count})
                  ? "with the model's stop token"
                  : "with a stop token of the request's own, which is not shown";
    summary_text(summary, "ends", "%s, after %s", end,
                 text_counted(summary->arena, request->answer.count, "token"));
    summary->readers = FOR_ALL;
}

void summarise_requests(Summary *summary, const Lexicon *lexicon, Requests requests,
                        const Conversation *shown, Provenance provenance) {
    for (size_t i = 0; i < requests.count; i++) {
        const Request *request = &requests.at[i];
        summary_begin_object(summary, NULL);
        summarise_name(summary, "id", request->id);
        if (provenance.proof)
            summary_text(summary, "proof", "%s", provenance.proof);
        if (provenance.marks_others && !request->line_number)
            summary_flag(summary, "compared", false);
        if (request->is_private) {
            summary_flag(summary, "private", true);
            summary_count(summary, "prompt_length", request->prompt.count);
        }
        summary->readers = shown ? FOR_PROGRAMS : FOR_ALL;
        summary_integers(summary, "prompt_tokens", request->prompt.at, request->prompt.count);
        summary_integers(summary, "answer_tokens", request->answer.at, request->answer.count);
        summary_count(summary, "max_tokens", request->max_tokens);
        summary_integers(summary, "stop_tokens",
                         request->stops.at ? request->stops.at : &(int64_t){0},
                         request->stops.count);
        summary->readers = FOR_ALL;
        summarise_sampling(summary, &request->sampling);
        if (shown)
            summarise_text(summary, lexicon, request, &shown[i]);
        summary_end(summary);
    }
}

void summarise_request_counts(Summary *summary, Requests requests, uint64_t within) {
    size_t prompts = 0, answers = 0;
    for (size_t i = 0; i < requests.count; i++) {
        prompts += requests.at[i].prompt.count;
        answers += requests.at[i].answer.count;
    }
    summary_count(summary, "sampled_requests", requests.count - requests_count_greedy(requests));
    summary_count(summary, "private_requests", requests_count_private(requests));
    summary_count(summary, "tokens_in_prompts", prompts);
    summary_count(summary, "tokens_in_answers", answers);
    if (within)
        summary_real(summary, "within", (double)within / MILLION);
}
