#include <stdlib.h>

#include "cli/command.h"
#include "command/programs.h"

static const Option options[] = {
    {"model", OPTION_INPUT, "MODEL", "NET.onnx, or a language model's folder or name on the hub",
     .positional = true, .required = true, .may_name_hub_model = true},
    {"calibrate", OPTION_INPUT, "SAMPLES", "typical inputs, from which the scales are chosen",
     .required = true},
    {"validate", OPTION_INPUT, "SAMPLES",
     .help = "measure the error on these, and not on part of --calibrate"},
    {"max-tokens", OPTION_TEXT, "N",
     .help = "language models: the longest sequence (default: 2048, or the model's limit)"},
    {"train", OPTION_TEXT, "PATTERN,...",
     .help = "only the weights whose names match these globs train; the rest is a frozen base"},
    {"lora", OPTION_TEXT, "R", .help = "language models: add trainable LoRA adapters of this rank"},
    {"lora-targets", OPTION_TEXT, "NAME,...",
     .help = "the modules that get one, or all-linear (default: q_proj,v_proj)"},
    {"lora-alpha", OPTION_TEXT, "A", .help = "adapters are scaled by A / R (default: A is R)"},
    {"adapter", OPTION_INPUT, "FOLDER",
     "language models: add this PEFT adapter, which can train on", .may_name_hub_model = true},
    {"for", OPTION_CHOICE, "proofs|tfhe", "tfhe: to run on ciphertexts; also writes FILE.client.h5",
     "proofs"},
    {"cut-at", OPTION_TEXT, "TENSOR", .help = "make this tensor the model's output"},
    {"inference-only", OPTION_FLAG, .help = "16-bit weights, which prove faster and cannot train"},
    {"output-bits", OPTION_TEXT, "N|all",
     .help = "round real outputs to N bits of their range (default: 12), or keep them exact"},
    {"class-only", OPTION_FLAG, .help = "give the place of the greatest score, and no scores"},
    {"public", OPTION_TEXT, "PATTERN,...",
     .help = "publish the single numbers with these names, which proves faster"},
    {"headroom", OPTION_TEXT, "X|worst",
     .help = "tfhe: make ranges X times the calibrated ones, or so wide that nothing can wrap"},
    {"refine", OPTION_TEXT, "N",
     .help = "tfhe: cut the noise with N more copies of the network (default: 2 if it is small)"},
    {"params", OPTION_CHOICE, "4bit-group4|4bit-group3|6bit-group4",
     .help = "tfhe: the keys' parameter set; the later ones are slower and less noisy"},
    {"output", OPTION_OUTPUT, "FILE", "the integer model", .required = true},
    {0}};

static Status run(Call *call) {
    // The importer asks `plan` whether the graph that it made can be proved.
    setenv("TESSERA", program_path(call->arena), 1);
    return call_python(call, "import");
}

const Command import_command = {
    .name = "import",
    .purpose = "Quantise an ONNX model or a language model, and report its error",
    .details = "Every tensor gets room for at least four times the greatest magnitude that it has\n"
               "on the calibration samples. A model that `train` can train gets weights of 24\n"
               "fractional bits or more, unless --inference-only is given. A proof shows its\n"
               "outputs, and they tell about private inputs: --class-only shows the least.\n"
               "Llama, Mistral, Qwen2, Qwen3 and GPT-2 are read from their safetensors, and\n"
               "calibrated on a .txt file, a .jsonl file or an array of token ids.",
    .options = options,
    .placement = ON_HOST,
    .run = run,
};
