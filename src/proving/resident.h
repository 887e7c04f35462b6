// A committed model that stays on the device from one proof to the next, on one rank.
#pragma once

#include "decoder/decoder.h"
#include "proving/key.h"

typedef struct ResidentModel {
    Model model;
    CommitmentKey key;
    FileState key_state;
    Openers *openers;
    Decoder *decoder; // if the graph has tokens
} ResidentModel;

// `key` may be NULL. The arena owns the device's memory too, and the run's cluster must outlast it.
Status resident_model_open(Arena *arena, const Run *run, const char *model, const char *key,
                           ResidentModel *resident);
// Until the arena is freed, `openers`, which are of that arena, have the model's commitments.
// Refuses if the key's file has changed, since its proofs might then verify against nothing.
Status resident_model_lend(Arena *arena, const ResidentModel *resident, Openers *openers);
// As `proving_answer`, and beside it, but appends the lines to memory.
Status resident_model_answer(Arena *arena, const Run *run, const ResidentModel *resident,
                             RequestSource source, Bytes *lines);
