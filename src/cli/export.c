#include "cli/command.h"

static Status run(Call *call) {
    return call_python(call, "export");
}

static const Option options[] = {
    {"model", OPTION_INPUT, "MODEL.h5", "a model with its weights, as `train` writes one",
     .required = true, .positional = true},
    {"output", OPTION_OUTPUT, "FOLDER|NET.onnx",
     "a folder for a language model's adapter, or a file for a model from ONNX", .required = true},
    {0}};

const Command export_command = {
    .name = "export",
    .purpose = "Write a trained model as PEFT's files, or as ONNX",
    .details = "A language model's adapters become adapter_config.json and\n"
               "adapter_model.safetensors. Weights that were chosen with --train go into\n"
               "trained.safetensors, under the names that transformers gives them.",
    .options = options,
    .placement = ON_HOST,
    .run = run,
};
