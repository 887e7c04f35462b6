#include "executor/misfit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executor/executor.h"

#define UNLIKE_CALIBRATION                                                                         \
    "scale the samples as the calibration data was, or import the model again with samples like "  \
    "these"

static const char *const problems[] = {
    [RULE_WIDTH] = "a value is past its width; " UNLIKE_CALIBRATION,
    [RULE_STORED_WEIGHT] =
        "a value is past its width, so the model's file was changed; import the model again",
    [RULE_GRADIENT] =
        "a value is past its width, since the error is larger than the model was "
        "imported for; scale the labels as the model's outputs are, or lower --lr or --loss-scale",
    [RULE_WEIGHT_GRADIENT] = "a value is past its width; add --clip 1, or lower --loss-scale",
    [RULE_NORM] = "it is over 2^15 times the norm to clip to; raise --clip, or lower --lr",
    [RULE_UPDATED_WEIGHT] = "a value has grown past its width; lower --lr, or take fewer steps",
    [RULE_DIVISOR] = "a divisor is zero or negative once it is rounded; leave the sample out, or "
                     "add a small constant to the divisor in the model",
    [RULE_ROOT] = "a square root has a negative operand; leave the sample out, or clip the operand "
                  "at zero in the model",
    [RULE_MASK] = "a mask holds something other than 0 and 1; check the model's mask input",
    [RULE_UNMASKED] =
        "a softmax has a row that is all masked; leave at least one place of each row unmasked",
    [RULE_VOCABULARY] = "a token is outside the model's vocabulary; use the model's own tokenizer",
    [RULE_FIRST_CHOICE] = "it is not the model's first choice; if another engine served it, give "
                          "--within",
    [RULE_DRAWN] = "it is not the token that the seed draws; only a sampled answer from `tessera "
                   "answer`, with the same seed and settings, can be proved",
    [RULE_TARGETS] = "cross-entropy needs a class, or targets that are not negative and sum to 1",
};

const char *const MISFIT_INDEX_PROBLEM =
    "an index is outside its table; check any ids among the inputs, and " UNLIKE_CALIBRATION;

const char *misfit_problem(Rule rule) {
    return problems[rule];
}

// Once a step has changed the weights, they are the likelier cause.
static const char *problem_of(const TensorInfo *info, const Label *label) {
    if (info->kind == TENSOR_TABLE_HINT)
        return MISFIT_INDEX_PROBLEM;
    if (label->rule == RULE_WIDTH && label->step > 1)
        return "a value is past its width; lower --lr or take fewer steps, or " UNLIKE_CALIBRATION;
    return problems[label->rule];
}

Status refuse_misfit(const Circuit *circuit, Tensor tensor, size_t position) {
    const TensorInfo *info = tensor_info(circuit, tensor);
    const Label *label = &circuit->labels.items[info->label];
    const char *problem = problem_of(info, label);
    char step[32] = "";
    if (label->step)
        (void)snprintf(step, sizeof step, "step %zu, ", label->step);
    const int axis = label->sample_axis + (label->sample_axis < 0 ? info->shape.rank : 0);
    if (label->sample_count == 0 || axis < 0 || (axis >= info->shape.rank && axis != ONE_SAMPLE))
        return FAIL(STATUS_BAD_INPUT, "%s%s: %s", step, label->name, problem);
    const Shard shard = shard_whole(&info->shape);
    const size_t coordinate = axis == ONE_SAMPLE ? 0 : shard_coordinate(&shard, position, axis);
    const size_t sample = (label->first_sample + coordinate) % label->sample_count;
    if (!label->run_count)
        return FAIL(STATUS_BAD_INPUT, "%s%s, sample %zu: %s", step, label->name, sample, problem);
    const TokenRun *run = label->runs + label->run_count - 1;
    while (run > label->runs && run->column > sample)
        run--;
    return FAIL(STATUS_BAD_INPUT, "%s%s, %s, token %zu: %s", step, label->name, run->name,
                run->place + sample - run->column, problem);
}

size_t misfit_step(const char *message) {
    const size_t length = strlen("step ");
    return strncmp(message, "step ", length) == 0 ? strtoul(message + length, NULL, 10) : 0;
}
