#include "decoder/builder.h"

enum { ALIGNMENT = 64, MAX_WIDTH = 128 };

typedef struct Buffer {
    Slot slot;
    size_t bytes, uses;
    size_t waits;   // that came before it was written
    bool scattered; // its element i was not written by the thread that takes element i elsewhere
} Buffer;

uint8_t bytes_for_width(int width) {
    return width <= 16 ? 2 : width <= 32 ? 4 : width <= 64 ? 8 : 16;
}

// The fast kernels take int16_t for matrices, and int32_t for all that a token has.
static uint8_t row_bytes_for_width(int width) {
    return (uint8_t)max_size(bytes_for_width(width), sizeof(int32_t));
}

static Slot take_room(Builder *builder, Space space, size_t bytes) {
    Device *device = builder->device;
    if (space == SPACE_FIXED)
        return (Slot){device_keep(device, builder->arena, device_alloc(device, bytes, 1))};
    Buffers *dead = &builder->dead;
    for (size_t i = dead->count; i-- > 0;) {
        const Buffer *buffer = dead->items[i];
        if (buffer->bytes == bytes && buffer->slot.space == space) {
            dead->items[i] = dead->items[--dead->count];
            return buffer->slot;
        }
    }
    builder->program->row_bytes[space] += bytes;
    return (Slot){NULL, builder->program->row_bytes[space] - bytes, (uint8_t)space};
}

static Array new_array(Builder *builder, size_t count, int width, uint8_t element_bytes) {
    static const Space spaces[PARTS] = {SPACE_FIXED, SPACE_BODY, SPACE_HEAD};
    Buffer *buffer = ARENA_ALLOC(builder->scratch, Buffer, 1);
    buffer->bytes = round_up(count * element_bytes, ALIGNMENT);
    buffer->slot = take_room(builder, spaces[builder->part], buffer->bytes);
    buffer->slot.bytes = element_bytes;
    buffer->uses = 1;
    buffer->waits = builder->waits;
    return (Array){buffer->slot, width < MAX_WIDTH ? width : MAX_WIDTH, buffer};
}

Array builder_adopt(Builder *builder, Array array) {
    LIST_PUSH(builder->made, array.buffer);
    return array;
}

Array builder_cache(Builder *builder, size_t count, int width) {
    const uint8_t bytes = row_bytes_for_width(width);
    Slot slot = take_room(builder, SPACE_CACHE, round_up(count * bytes, sizeof(int128)));
    slot.bytes = bytes;
    return (Array){slot, width};
}

static void release(Builder *builder, Buffer *buffer) {
    if (buffer && --buffer->uses == 0)
        LIST_PUSH(builder->dying, buffer);
}

void builder_end_node(Builder *builder, Array result) {
    const Node *node = builder->node;
    builder->nodes[node->index].array = result;
    if (result.buffer)
        result.buffer->uses += builder->nodes[node->index].uses;
    while (builder->made.count)
        release(builder, builder->made.items[--builder->made.count]);
    for (int i = 0; i < node->operand_count; i++)
        release(builder, builder->nodes[node->operands[i]->index].array.buffer);
}

static void wait_for_all(Builder *builder) {
    builder->waits++;
    while (builder->dying.count) {
        Buffer *buffer = builder->dying.items[--builder->dying.count];
        LIST_PUSH(builder->dead, buffer);
    }
}

void builder_end_stage(Builder *builder) {
    builder->run_open = false;
    wait_for_all(builder);
}

static Operand operand_of(const Input *input) {
    const IndexMap plain = {.stride = 1};
    return (Operand){input->array.slot, input->elements ? *input->elements : plain,
                     input->terms ? *input->terms : plain,
                     (unsigned)(input->shift < MAX_WIDTH ? input->shift : MAX_WIDTH - 1)};
}

// Whether the step reads only what its own threads have written since the last wait.
static bool reads_own_work(const Builder *builder, const Step *step, int operand,
                           const Buffer *buffer) {
    const IndexMap map = step->operands[operand].elements;
    const bool in_place = !map.table && map.stride == 1 && step->kind < STEP_ATTEND &&
                          (step->kind != STEP_LOOKUP || step->table.columns == 1);
    return !buffer || buffer->waits < builder->waits || (in_place && !buffer->scattered);
}

Array builder_step(Builder *builder, Step step, int width, const Input *inputs, int count) {
    if (builder->run_open &&
        builder->stages.items[builder->stages.count - 1].count == RUN_MAX_STEPS)
        builder_end_stage(builder);
    if (!builder->run_open)
        LIST_PUSH(builder->stages, (Stage){STAGE_RUN, builder->steps.count});
    builder->run_open = true;
    builder->stages.items[builder->stages.count - 1].count++;

    step.node = (uint32_t)builder->node->index;
    for (int i = 0; i < count; i++) {
        step.operands[i] = operand_of(&inputs[i]);
        step.waits |= !reads_own_work(builder, &step, i, inputs[i].array.buffer);
    }
    if (step.waits)
        wait_for_all(builder);
    Array result = {step.out, width};
    if (!step.out.bytes) {
        const bool is_fixed = builder->part == PART_FIXED;
        result = new_array(builder, step.count, width,
                           is_fixed ? bytes_for_width(width) : row_bytes_for_width(width));
        result.buffer->scattered = step.kind > STEP_ATTEND;
        step.out = builder_adopt(builder, result).slot;
    }
    LIST_PUSH(builder->steps, step);
    return result;
}

// It reads what other rows have put in the cache, and only a new launch waits for those.
Array builder_attend(Builder *builder, Step step, const Input inputs[3], bool is_narrow) {
    builder_end_stage(builder);
    const Array result = builder_step(builder, step, inputs[2].array.width, inputs, 3);
    if (is_narrow) {
        builder->stages.items[builder->stages.count - 1].kind = STAGE_ATTEND;
        builder_end_stage(builder);
    }
    return result;
}

void builder_multiply(Builder *builder, ProductJob job, bool is_shared, int width, Array *results) {
    const size_t runs = is_shared ? (size_t)builder->program->team->size : job.lines;
    builder_end_stage(builder);
    for (size_t i = 0; i < job.count; i++) {
        results[i] = new_array(builder, runs * job.matrices[i].rows, width, sizeof(int64_t));
        job.outs[i] = results[i].slot;
    }
    LIST_PUSH(builder->stages, (Stage){STAGE_MULTIPLY, .product = job, .is_shared = is_shared});
    builder_end_stage(builder);
}
