// The keyswitch as an exact product on the int8 tensor cores: digits [samples x rows] times the key
// [rows x words], where the eight columns of one instruction are the eight bytes of one word.
//
// Both operands lie in tiles of 8 lines (samples, or bytes) by 64 rows, which a warp reads with one
// 16-byte load a thread. The order of rows within the instruction is free, as both sides share it.
// Sums stay under 2^31 while rows * 2^(base_log - 1) * 255 does, as in every published set.
#include "kernels/cuda/tfhe.cuh"

constexpr unsigned TILE_ROWS = 64, WARP_WORDS = 8, WARP_SAMPLES = 64, WARPS = 4;

// The offset of a byte, in [group of 8 lines][tile][line][row within the tile].
static DEVICE_INLINE size_t tiled(size_t group, unsigned line, size_t row, size_t rows) {
    return group * 8 * rows + (row / TILE_ROWS * 8 + line) * TILE_ROWS + row % TILE_ROWS;
}

static __global__ void split_key(TfheKey key, const uint64_t *from, size_t first, size_t count) {
    const size_t words = tfhe_small_words(&key.shape), rows = tfhe_keyswitch_rows(&key.shape);
    const size_t row = thread_index() % count, word = thread_index() / count;
    if (word >= words)
        return;
    const uint64_t value = from[row * words + word];
    for (unsigned byte = 0; byte < 8; byte++)
        ((uint8_t *)key.keyswitch)[tiled(word, byte, first + row, rows)] = value >> 8 * byte;
}

void tfhe_load_keyswitch(Device *device, const TfheKey *key, const uint64_t *rows, size_t first,
                         size_t count) {
    LAUNCH_EACH(device, split_key, count * tfhe_small_words(&key->shape), *key, rows, first, count);
}

// Also starts each result as (0, ..., 0, body).
static __global__ void split_samples(TfheShape shape, int8_t *digits, uint64_t *small,
                                     const uint64_t *big) {
    const size_t sample = blockIdx.x, masks = tfhe_big_words(&shape) - 1;
    big += sample * (masks + 1);
    const unsigned first = blockIdx.y * blockDim.x + threadIdx.x;
    for (size_t w = first; w <= shape.lwe_dimension; w += masks)
        small[sample * tfhe_small_words(&shape) + w] = w == shape.lwe_dimension ? big[masks] : 0;
    int64_t rest = gadget_round(shape.keyswitch, big[first]);
    for (unsigned level = 0; level < shape.keyswitch.levels; level++)
        digits[tiled(sample / 8, sample % 8, first * shape.keyswitch.levels + level,
                     tfhe_keyswitch_rows(&shape))] = (int8_t)gadget_next(shape.keyswitch, &rest);
}

// sum += a b, for 16 samples by 32 rows of signed digits, and 32 rows by 8 unsigned bytes.
static DEVICE_INLINE void multiply_add(int (&sum)[4], unsigned a0, unsigned a1, unsigned a2,
                                       unsigned a3, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Four neighbouring threads hold a word's eight byte sums, two each. Thread t weighs its two
// by 2^(16 t), and two exchanges leave the whole sum, modulo 2^64, in all four.
static DEVICE_INLINE uint64_t join_bytes(int low, int high) {
    uint64_t word = (uint64_t)(low + (int64_t)high * 256) << 16 * (threadIdx.x % 4);
    word += __shfl_xor_sync(~0U, word, 1);
    return word + __shfl_xor_sync(~0U, word, 2);
}

// The grid is (words, samples, a share of the rows). Lines past the batch's end hold anything.
static __global__ void __launch_bounds__(32 * WARPS)
    subtract_products(TfheKey key, uint64_t *small, const uint4 *digits, unsigned count) {
    const unsigned words = tfhe_small_words(&key.shape), lane = threadIdx.x % 32;
    const unsigned tiles = tfhe_keyswitch_rows(&key.shape) / TILE_ROWS;
    const unsigned first_word = (blockIdx.x * WARPS + threadIdx.x / 32) * WARP_WORDS;
    const unsigned first_sample = blockIdx.y * WARP_SAMPLES;
    int sums[WARP_SAMPLES / 16][WARP_WORDS][4] = {};
    for (unsigned tile = blockIdx.z; tile < tiles; tile += gridDim.z) {
        uint4 a[WARP_SAMPLES / 8], b[WARP_WORDS];
        UNROLL
        for (unsigned i = 0; i < WARP_SAMPLES / 8; i++)
            a[i] = __ldg(digits + ((size_t)(first_sample / 8 + i) * tiles + tile) * 32 + lane);
        UNROLL
        for (unsigned w = 0; w < WARP_WORDS; w++)
            b[w] = __ldg((const uint4 *)key.keyswitch +
                         ((size_t)min(first_word + w, words - 1) * tiles + tile) * 32 + lane);
        UNROLL
        for (unsigned i = 0; i < WARP_SAMPLES / 16; i++) {
            const uint4 upper = a[2 * i], lower = a[2 * i + 1];
            UNROLL
            for (unsigned w = 0; w < WARP_WORDS; w++) {
                multiply_add(sums[i][w], upper.x, lower.x, upper.y, lower.y, b[w].x, b[w].y);
                multiply_add(sums[i][w], upper.z, lower.z, upper.w, lower.w, b[w].z, b[w].w);
            }
        }
    }
    UNROLL
    for (unsigned i = 0; i < WARP_SAMPLES / 8; i++) {
        const size_t sample = first_sample + 8 * i + lane / 4;
        UNROLL
        for (unsigned w = 0; w < WARP_WORDS; w++) {
            const uint64_t sum =
                join_bytes(sums[i / 2][w][i % 2 * 2], sums[i / 2][w][i % 2 * 2 + 1]);
            if (lane % 4 == w % 4 && sample < count && first_word + w < words)
                atomicAdd((unsigned long long *)small + sample * words + first_word + w, -sum);
        }
    }
}

size_t tfhe_keyswitch_scratch(const TfheShape *shape, size_t count) {
    return round_up(count, WARP_SAMPLES) * tfhe_keyswitch_rows(shape);
}

void tfhe_keyswitch(Device *device, const TfheKey *key, uint64_t *small, const uint64_t *big,
                    size_t count, void *scratch) {
    const TfheShape *shape = &key->shape;
    LAUNCH(device, split_samples, dim3(count, tfhe_big_words(shape) / BLOCK_THREADS), BLOCK_THREADS,
           0, *shape, (int8_t *)scratch, small, big);
    dim3 grid(div_ceil(tfhe_small_words(shape), WARPS * WARP_WORDS), div_ceil(count, WARP_SAMPLES));
    grid.z = max_size(1, 2 * device->multiprocessors / (grid.x * grid.y));
    LAUNCH(device, subtract_products, grid, 32 * WARPS, 0, *key, small, (const uint4 *)scratch,
           (unsigned)count);
}
