#include "cli/describe_requests.h"

static void summarise_sampling(Summary *summary, const Sampler *sampling) {
    if (sampling->temperature)
        summary_real(summary, "temperature", (double)sampling->temperature / MILLION);
    if (sampling->top_k)
        summary_count(summary, "top_k", sampling->top_k);
    if (sampling->top_p)
        summary_real(summary, "top_p", (double)sampling->top_p / MILLION);
    if (sampling->seed)
        summary_text(summary, "seed", "%s", sampling->seed);
}

void summarise_requests(Summary *summary, Requests requests) {
    for (const Request *request = requests.at; request < requests.at + requests.count; request++) {
        summary_begin_object(summary, NULL);
        summary_text(summary, "id", "%s", request->id);
        if (request->is_private) {
            summary_flag(summary, "private", true);
            summary_count(summary, "prompt_length", request->prompt.count);
        }
        summary_integers(summary, "prompt_tokens", request->prompt.at, request->prompt.count);
        summary_integers(summary, "answer_tokens", request->answer.at, request->answer.count);
        summary_count(summary, "max_tokens", request->max_tokens);
        summary_integers(summary, "stop_tokens",
                         request->stops.at ? request->stops.at : &(int64_t){0},
                         request->stops.count);
        summarise_sampling(summary, &request->sampling);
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
