#include "decoder/outputs.h"

#include <stdio.h>

#include "kernels/decode_steps.h"

enum { CPU_ROWS = 64, GPU_ROWS = 256 };

struct Evaluation {
    const Program *program;
    const Request *next, *end;
    size_t place, first_position; // of the next token
    Pass pass;
    size_t most_rows, elements;
    TokenRow *rows;
    const Request **row_requests;
    void *found; // one row's, as the device holds it
    int64_t *values;
};

static size_t length_of(const Request *request) {
    return request->answer.count ? request_length(request) : request->prompt.count;
}

size_t evaluation_tokens(Requests requests) {
    size_t tokens = 0;
    for (size_t i = 0; i < requests.count; i++)
        tokens += length_of(&requests.at[i]);
    return tokens;
}

Evaluation *evaluation_new(Arena *arena, const Program *program, Requests requests) {
    Evaluation *self = ARENA_ALLOC(arena, Evaluation, 1);
    *self = (Evaluation){program, requests.at, requests.at + requests.count};
    self->most_rows = program->device->backend == BACKEND_CPU ? CPU_ROWS : GPU_ROWS;
    self->elements = node_elements(program->graph->outputs.at[0]);
    size_t longest = 0;
    for (size_t i = 0; i < requests.count; i++)
        longest = max_size(longest, length_of(&requests.at[i]));
    const size_t positions = min_size(2 * longest + self->most_rows, evaluation_tokens(requests));
    self->pass = program_pass(arena, program, self->most_rows, self->most_rows, positions);
    self->rows = ARENA_ALLOC(arena, TokenRow, self->most_rows);
    self->row_requests = ARENA_ALLOC(arena, const Request *, self->most_rows);
    self->found = arena_alloc(arena, self->elements, program->output.bytes);
    self->values = ARENA_ALLOC(arena, int64_t, self->most_rows * self->elements);
    return self;
}

// Requests lie one after another in the cache. One that would pass its end waits for the next pass,
// and begins at the start.
static size_t fill_rows(Evaluation *self) {
    size_t count = 0;
    while (count < self->most_rows && self->next < self->end) {
        const Request *request = self->next;
        const size_t place = self->place, prompt = request->prompt.count;
        if (self->first_position + length_of(request) > self->pass.positions) {
            self->first_position = 0;
            if (count)
                break;
        }
        const int64_t token =
            place < prompt ? request->prompt.at[place] : request->answer.at[place - prompt];
        self->row_requests[count] = request;
        self->rows[count++] = (TokenRow){.token = (int32_t)token,
                                         .place = (int32_t)place,
                                         .first_position = (int32_t)self->first_position};
        if (++self->place == length_of(request)) {
            self->first_position += self->place;
            self->place = 0;
            self->next++;
        }
    }
    return count;
}

static Status take_row(Evaluation *self, size_t row) {
    const Program *program = self->program;
    const Slot slot = program->output;
    if (self->rows[row].misfit) {
        char where[160];
        (void)snprintf(where, sizeof where, ", request \"%.100s\", token %d",
                       self->row_requests[row]->id, self->rows[row].place);
        return program_refuse(program, self->rows[row].misfit, where);
    }
    device_download(program->device, self->found, slot_address(&self->pass, slot, row),
                    self->elements * slot.bytes);
    for (size_t i = 0; i < self->elements; i++)
        self->values[row * self->elements + i] = (int64_t)integer_load(self->found, slot.bytes, i);
    return STATUS_OK;
}

Status evaluation_next(Evaluation *self, size_t *tokens, int64_t **values) {
    Device *device = self->program->device;
    *values = self->values;
    *tokens = self->pass.rows = fill_rows(self);
    if (!*tokens)
        return STATUS_OK;
    const size_t bytes = *tokens * sizeof(TokenRow);
    device_copy(device, self->pass.bases[SPACE_ROWS], self->rows, bytes);
    program_run(self->program, PART_BODY, &self->pass);
    program_run(self->program, PART_HEAD, &self->pass);
    device_download(device, self->rows, self->pass.bases[SPACE_ROWS], bytes);
    TRY(device_wait(device));
    for (size_t row = 0; row < *tokens; row++)
        TRY(take_row(self, row));
    return device_wait(device);
}
