#include "decoder/batch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/decode_steps.h"

// A GPU needs many rows to be busy, and a CPU few to keep them in its caches.
enum { MAX_SEATS = 64, CPU_ROWS = 64, GPU_ROWS = 2048 };

typedef struct {
    Question *question; // or NULL
    size_t given;       // tokens that the model has seen
    Arena *arena;
    TokenWeights weights;
    void *logits; // on the host, as the device holds them and as int64_t
    int64_t *wide_logits;
} Seat;

struct DecoderBatch {
    const Program *program;
    const Node *logits;
    Question *next, *end;
    size_t work_left;
    Seat *seats;
    size_t seat_count, seat_positions, most_rows;
    Pass pass;
    TokenRow *rows;
    Seat **row_seats;
};

size_t question_work(const Graph *graph, const Question *question) {
    return question->request.prompt.count + request_answer_limit(graph, &question->request) - 1;
}

size_t batch_work_left(const DecoderBatch *batch) {
    return batch->work_left;
}

static size_t within(size_t wanted, size_t bytes, size_t each) {
    return max_size(1, min_size(wanted, bytes / max_size(each, 1)));
}

size_t least_room(Cluster *cluster) {
    const Device *device = cluster->device;
    size_t least = device->capacity - min_size(device->capacity, device->bytes_held);
    size_t *rooms = HOST_ALLOC(size_t, (size_t)cluster->size);
    cluster_host_all_gather(cluster, rooms, &least, sizeof least);
    for (int rank = 0; rank < cluster->size; rank++)
        least = min_size(least, rooms[rank]);
    free(rooms);
    return least;
}

// Seats may take half of the device's free memory, and rows a quarter.
static void choose_sizes(DecoderBatch *batch) {
    const Program *program = batch->program;
    const Device *device = program->device;
    const size_t *bytes = program->row_bytes;
    size_t prompts = 0;
    for (const Question *question = batch->next; question < batch->end; question++) {
        const size_t work = question_work(program->graph, question);
        batch->seat_positions = max_size(batch->seat_positions, work);
        batch->work_left += work;
        prompts += question->request.prompt.count;
    }
    const size_t room = least_room(program->team);
    batch->most_rows =
        within(min_size(prompts, device->backend == BACKEND_CPU ? CPU_ROWS : GPU_ROWS), room / 4,
               bytes[SPACE_BODY]);
    batch->seat_count =
        within(min_size(min_size(MAX_SEATS, batch->most_rows), (size_t)(batch->end - batch->next)),
               room / 2, batch->seat_positions * bytes[SPACE_CACHE] + bytes[SPACE_HEAD]);
}

DecoderBatch *batch_new(Arena *arena, const Program *program, Question *questions, size_t count) {
    DecoderBatch *batch = ARENA_ALLOC(arena, DecoderBatch, 1);
    *batch = (DecoderBatch){program, graph_logits(program->graph), questions, questions + count};
    choose_sizes(batch);
    batch->pass = program_pass(arena, program, batch->most_rows, batch->seat_count,
                               batch->seat_count * batch->seat_positions);
    batch->rows = ARENA_ALLOC(arena, TokenRow, batch->most_rows);
    batch->row_seats = ARENA_ALLOC(arena, Seat *, batch->most_rows);
    batch->seats = ARENA_ALLOC(arena, Seat, batch->seat_count);
    for (size_t i = 0; i < batch->seat_count; i++)
        batch->seats[i].arena = arena_child(arena);
    return batch;
}

static void take_seat(DecoderBatch *batch, Seat *seat) {
    arena_free(seat->arena);
    *seat = (Seat){.question = batch->next++, .arena = seat->arena};
    const uint32_t temperature = seat->question->request.sampling.temperature;
    if (!temperature)
        return;
    const size_t count = node_elements(batch->logits);
    seat->weights = token_weights(seat->arena, temperature, batch->logits->scale);
    seat->logits = arena_alloc(seat->arena, count, batch->program->logits.bytes);
    seat->wide_logits = ARENA_ALLOC(seat->arena, int64_t, count);
}

// ---- A pass ----

static size_t tokens_due(const Seat *seat) {
    const Request *request = seat->question ? &seat->question->request : NULL;
    return request ? request->prompt.count + request->answer.count - seat->given : 0;
}

static void add_row(DecoderBatch *batch, Seat *seat, size_t place) {
    const Request *request = &seat->question->request;
    const size_t prompt = request->prompt.count;
    batch->row_seats[batch->pass.rows] = seat;
    batch->rows[batch->pass.rows++] = (TokenRow){
        (int32_t)(place < prompt ? request->prompt.at[place] : request->answer.at[place - prompt]),
        (int32_t)place, (int32_t)((size_t)(seat - batch->seats) * batch->seat_positions)};
}

// The rows after which a token is to be chosen come first. Gives their count.
static size_t fill_rows(DecoderBatch *batch) {
    size_t counts[MAX_SEATS] = {0}, spare = batch->most_rows;
    for (size_t i = 0; i < batch->seat_count; i++) {
        if (!batch->seats[i].question && batch->next < batch->end)
            take_seat(batch, &batch->seats[i]);
        spare -= counts[i] = tokens_due(&batch->seats[i]) == 1;
    }
    batch->pass.rows = 0;
    for (size_t i = 0; i < batch->seat_count; i++) {
        Seat *seat = &batch->seats[i];
        const size_t due = tokens_due(seat);
        if (due > 1)
            spare -= counts[i] = min_size(due, spare);
        seat->given += counts[i];
        batch->work_left -= counts[i];
        if (due && counts[i] == due)
            add_row(batch, seat, seat->given - 1);
    }
    const size_t choosing = batch->pass.rows;
    for (size_t i = 0; i < batch->seat_count; i++) {
        Seat *seat = &batch->seats[i];
        for (size_t k = tokens_due(seat) == 0; k < counts[i]; k++)
            add_row(batch, seat, seat->given - 1 - k);
    }
    return choosing;
}

enum { WHERE_BYTES = 160 };
static const char *describe_row(const DecoderBatch *batch, size_t row, char where[WHERE_BYTES]) {
    const Question *question = batch->row_seats[row]->question;
    const int place = batch->rows[row].place;
    if (question->request.id)
        (void)snprintf(where, WHERE_BYTES, ", request \"%.100s\", token %d", question->request.id,
                       place);
    else
        (void)snprintf(where, WHERE_BYTES, ", sample %zu, token %d", question->number, place);
    return where;
}

// A misfit may cause others at its request's later places, so the earliest is named.
static Status refuse_misfits(const DecoderBatch *batch) {
    const size_t count = batch->pass.rows;
    size_t first = count;
    for (size_t row = 0; row < count; row++) {
        if (!batch->rows[row].misfit)
            continue;
        const Question *own = batch->row_seats[row]->question;
        const Question *other = first < count ? batch->row_seats[first]->question : NULL;
        if (!other || own < other ||
            (own == other && batch->rows[row].place < batch->rows[first].place))
            first = row;
    }
    char where[WHERE_BYTES];
    return first == count ? STATUS_OK
                          : program_refuse(batch->program, batch->rows[first].misfit,
                                           describe_row(batch, first, where));
}

static void sample_tokens(DecoderBatch *batch, size_t choosing) {
    const Slot slot = batch->program->logits;
    const size_t count = batch->logits ? node_elements(batch->logits) : 0;
    size_t sampled = 0;
    for (size_t row = 0; row < choosing; row++)
        if (batch->row_seats[row]->logits) {
            device_download(batch->program->device, batch->row_seats[row]->logits,
                            slot_address(&batch->pass, slot, row), count * slot.bytes);
            sampled++;
        }
#pragma omp parallel for schedule(dynamic) if (sampled > 1)
    for (size_t row = 0; row < choosing; row++) {
        const Seat *seat = batch->row_seats[row];
        const Request *request = &seat->question->request;
        if (!seat->logits)
            continue;
        for (size_t i = 0; i < count; i++)
            seat->wide_logits[i] = (int64_t)integer_load(seat->logits, slot.bytes, i);
        batch->rows[row].choice = choose_token(&request->sampling, &seat->weights,
                                               request->answer.count, seat->wide_logits, count);
    }
}

static Status extend_answer(DecoderBatch *batch, size_t row) {
    const Graph *graph = batch->program->graph;
    Seat *seat = batch->row_seats[row];
    Question *question = seat->question;
    const int64_t token = batch->rows[row].choice;
    char where[WHERE_BYTES];
    REQUIRE(token >= 0 && token < graph->tokens->attributes.vocabulary,
            "output \"%s\"%s: the model chose %" PRId64 ", which is not in its vocabulary",
            graph->outputs.at[0]->name, describe_row(batch, row, where), token);
    question->answer[question->request.answer.count++] = token;
    if (request_is_answered(graph, &question->request)) {
        batch->work_left -= question_work(graph, question) - seat->given;
        seat->question = NULL;
    }
    return STATUS_OK;
}

Status batch_pass(DecoderBatch *batch) {
    Device *device = batch->program->device;
    const size_t choosing = fill_rows(batch), bytes = batch->pass.rows * sizeof(TokenRow);
    device_copy(device, batch->pass.bases[SPACE_ROWS], batch->rows, bytes);
    program_run(batch->program, PART_BODY, &batch->pass);
    Pass head = batch->pass;
    head.rows = choosing;
    if (choosing)
        program_run(batch->program, PART_HEAD, &head);
    device_download(device, batch->rows, batch->pass.bases[SPACE_ROWS], bytes);
    TRY(device_wait(device));
    TRY(refuse_misfits(batch));
    sample_tokens(batch, choosing);
    for (size_t row = 0; row < choosing; row++)
        TRY(extend_answer(batch, row));
    return device_wait(device);
}
