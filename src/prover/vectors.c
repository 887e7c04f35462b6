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

// This and the next put the vectors of one depth from `out` on. This returns their end.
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

typedef LIST(VectorProduct) VectorProducts;

// Lists the products, and gives the job that will make them.
static MultiplyVectorsJob plan_products(const VectorCopies *copies, int depth, Ext *out,
                                        VectorProducts *products) {
    MultiplyVectorsJob job = {.out = out};
    for (size_t i = 0; i < copies->vectors.count; i++) {
        Vector *vector = copies->vectors.items[i];
        if (vector->depth != depth)
            continue;
        vector->on_device = out + job.count;
        LIST_PUSH(*products, (VectorProduct){.first = job.count,
                                             .left = vector->left->on_device,
                                             .right = vector->right->on_device,
                                             .skip = vector->skip,
                                             .mask = vector->mask,
                                             .right_count = vector->right->count,
                                             .shift = vector->shift});
        job.count += vector->count;
        job.product_count++;
    }
    return job;
}

void vectors_upload(Device *device, VectorCopies *copies) {
    size_t total = 0;
    for (size_t i = 0; i < copies->vectors.count; i++)
        total += copies->vectors.items[i]->count;
    copies->on_device = DEVICE_ALLOC(device, Ext, total);
    Ext *next = copy_factors(device, copies, copies->on_device);
    VectorProducts products = {0};
    LIST(MultiplyVectorsJob) jobs = {0};
    for (int depth = 1; next != copies->on_device + total; depth++) {
        const MultiplyVectorsJob job = plan_products(copies, depth, next, &products);
        LIST_PUSH(jobs, job);
        next += job.count;
    }
    const VectorProduct *listed =
        device_alloc_copy(device, products.items, products.count * sizeof *products.items);
    for (size_t i = 0, first = 0; i < jobs.count; first += jobs.items[i++].product_count) {
        jobs.items[i].products = listed + first;
        KERNEL(device, proof, multiply_vectors, &jobs.items[i]);
    }
    device_free(device, listed);
    free(jobs.items);
    free(products.items);
}

void vectors_release(Device *device, VectorCopies *copies) {
    for (size_t i = 0; i < copies->vectors.count; i++)
        copies->vectors.items[i]->on_device = NULL;
    free(copies->vectors.items);
    device_free(device, copies->on_device);
    *copies = (VectorCopies){0};
}
