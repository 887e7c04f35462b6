#include "cli/tuning.h"

TuningRequest option_tuning(const Options *options) {
    const OptimiserKind kind = (OptimiserKind)option_choice(options, "optimizer");
    return (TuningRequest){.kind = option_given(options, "optimizer")
                                       ? arena_copy(options->arena, &kind, sizeof kind)
                                       : NULL,
                           .weight_decay = option_real(options, "weight-decay"),
                           .clip = option_real(options, "clip")};
}

Status check_tuning_options(const Options *options) {
    REQUIRE(!option_given(options, "clip") || option_real(options, "clip") > 0,
            "--clip takes a norm above 0; leave it out for no clipping");
    return STATUS_OK;
}
