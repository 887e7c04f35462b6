#include "cli/command.h"

static const Option options[] = {
    {"model", OPTION_INPUT, "NET.onnx", "the model, with any external data beside it",
     .positional = true, .required = true},
    {"calibrate", OPTION_INPUT, "SAMPLES", "typical inputs, from which the scales are chosen",
     .required = true},
    {"for", OPTION_CHOICE, "proofs|tfhe", "tfhe: to run on ciphertexts; also writes FILE.client.h5",
     "proofs"},
    {"cut-at", OPTION_TEXT, "TENSOR", .help = "make this tensor the model's output"},
    {"inference-only", OPTION_FLAG, .help = "16-bit weights, which prove faster and cannot train"},
    {"output-bits", OPTION_TEXT, "N|all",
     .help = "round real outputs to N bits of their range (default: 12), or keep them exact"},
    {"class-only", OPTION_FLAG, .help = "give the place of the greatest score, and no scores"},
    {"public", OPTION_TEXT, "PATTERN,...",
     .help = "publish the single numbers with these names, which proves faster"},
    {"output", OPTION_OUTPUT, "FILE", "the integer model", .required = true},
    {0}};

static Status run(Call *call) {
    return call_python(call, "import");
}

const Command import_command = {
    .name = "import",
    .purpose = "Quantise an ONNX model, and report its error against ONNX Runtime",
    .details = "Every tensor gets room for at least four times the greatest magnitude that it has\n"
               "on the calibration samples. A model that `train` can train gets weights of 24\n"
               "fractional bits or more, unless --inference-only is given. A proof shows its\n"
               "outputs, and they tell about private inputs: --class-only shows the least.",
    .options = options,
    .placement = ON_HOST,
    .run = run,
};
