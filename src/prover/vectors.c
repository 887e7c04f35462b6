// Putting vectors on the device. Only factors are copied; products are multiplied out there.
#include <stdlib.h>

#include "prover/prover.h"

void vectors_list(VectorCopies *copies, Vector *const *vectors, int count) {
    static Ext listed;
    for (int i = 0; i < count; i++) {
        Vector *vector = vectors[i];
        if (vector->on_device)
            continue;
        vector->on_device = &listed;
        if (vector->left)
            vectors_list(copies, (Vector *[]){vector->left, vector->right}, 2);
        LIST_PUSH(copies->vectors, vector);
    }
}

// This and the next put the vectors of one depth from `out` on, and return their end.
static Ext *copy_factors(Device *device, const VectorCopies *copies, Ext *out) {
    size_t count = 0;
    for (size_t i = 0; i < copies->vectors.count; i++) {
        Vector *vector = copies->vectors.items[i];
        if (vector->depth == 0) {
            vector->on_device = out + count;
            count += vector->count;
        }
    }
    Ext *staged = HOST_ALLOC(Ext, count);
    for (size_t i = 0; i < copies->vectors.count; i++) {
        const Vector *vector = copies->vectors.items[i];
        if (vector->depth == 0)
            memcpy(staged + (vector->on_device - out), vector->values, vector->count * sizeof *out);
    }
    device_copy(device, out, staged, count * sizeof *out);
    free(staged);
    return out + count;
}

static Ext *multiply_out(Device *device, const VectorCopies *copies, int depth, Ext *out) {
    LIST(VectorProduct) products = {0};
    size_t count = 0;
    for (size_t i = 0; i < copies->vectors.count; i++) {
        Vector *vector = copies->vectors.items[i];
        if (vector->depth != depth)
            continue;
        vector->on_device = out + count;
        LIST_PUSH(products, (VectorProduct){.first = count,
                                            .left = vector->left->on_device,
                                            .right = vector->right->on_device,
                                            .skip = vector->skip,
                                            .mask = vector->mask,
                                            .right_count = vector->right->count,
                                            .shift = vector->shift});
        count += vector->count;
    }
    const VectorProduct *listed =
        device_alloc_copy(device, products.items, products.count * sizeof *products.items);
    KERNEL(device, proof, multiply_vectors,
           &(MultiplyVectorsJob){
               .count = count, .out = out, .products = listed, .product_count = products.count});
    device_free(device, listed);
    free(products.items);
    return out + count;
}

void vectors_upload(Device *device, VectorCopies *copies) {
    size_t total = 0;
    for (size_t i = 0; i < copies->vectors.count; i++)
        total += copies->vectors.items[i]->count;
    copies->on_device = DEVICE_ALLOC(device, Ext, total);
    Ext *next = copy_factors(device, copies, copies->on_device);
    for (int depth = 1; next != copies->on_device + total; depth++)
        next = multiply_out(device, copies, depth, next);
}

void vectors_release(Device *device, VectorCopies *copies) {
    for (size_t i = 0; i < copies->vectors.count; i++)
        copies->vectors.items[i]->on_device = NULL;
    free(copies->vectors.items);
    device_free(device, copies->on_device);
    *copies = (VectorCopies){0};
}
