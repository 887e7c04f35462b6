// What TFHE-rs publishes: its toy known answers, and its sets' failure probabilities.
#include <math.h>
#include <stdio.h>

#include "tests/support/harness.h"
#include "tests/support/tfhe_reference.h"
#include "tfhe/noise.h"
#include "tfhe/secret.h"

static const TfheParams toy = {.shape = {10, 1, 8, 1, {24, 1}, {37, 1}}, .bits = 4};

// A CBOR head: returns the major type, and the number that goes with it.
static int read_head(FILE *file, uint64_t *number) {
    const int head = fgetc(file), size = head & 31;
    assert_true(head != EOF && size < 28);
    *number = size < 24 ? (uint64_t)size : 0;
    for (int bytes = size < 24 ? 0 : 1 << (size - 24); bytes > 0; bytes--)
        *number = *number << 8 | (uint64_t)fgetc(file);
    return head >> 5;
}

// Each file's first array is its words.
static uint64_t *read_words(const char *name, size_t count) {
    enum { TEXT = 3, ARRAY = 4 };
    FILE *file = test_open_vector(arena_printf(test_arena(), "tfhe_toy/%s.cbor", name));
    uint64_t length, *words = ARENA_ALLOC(test_arena(), uint64_t, count);
    for (int type; (type = read_head(file, &length)) != ARRAY;)
        assert_int_equal(fseek(file, type == TEXT ? (long)length : 0, SEEK_CUR), 0);
    assert_int_equal(length, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(read_head(file, &words[i]), 0);
    fclose(file);
    return words;
}

static void assert_words(const uint64_t *words, const char *name, size_t count) {
    assert_memory_equal(words, read_words(name, count), count * sizeof *words);
}

static void known_answers_match_word_for_word(void **state) {
    (void)state;
    const TfheShape *shape = &toy.shape;
    const uint64_t *input = read_words("lwe_a", 257);
    const uint64_t *big_key = read_words("large_lwe_secret_key", 256);
    assert_int_equal(tfhe_decode(&toy, tfhe_phase(big_key, 256, input)), 4);

    uint64_t small[11], switched[11];
    reference_keyswitch(shape, read_words("ksk", tfhe_keyswitch_rows(shape) * 11), small, input);
    assert_words(small, "lwe_ks", 11);

    // The vectors round the body plainly, where the published classic sets centre it.
    uint16_t rotations[20] = {(uint16_t)tfhe_switch_modulus(shape, small[10])};
    switched[10] = (uint64_t)rotations[0] << 55;
    for (size_t i = 0; i < 10; i++) {
        rotations[2 * i + 1] = tfhe_rotation(shape, small, 2 * i + 1);
        switched[i] = (uint64_t)rotations[2 * i + 1] << 55;
    }
    assert_words(switched, "lwe_ms", 11);

    const uint64_t *key = read_words("bsk", tfhe_bootstrap_rows(shape) * 512);
    for (uint64_t factor = 1; factor <= 2; factor++) {
        const char *name = factor == 1 ? "id" : "spec";
        uint64_t table[16], accumulator[512], output[257];
        for (uint64_t m = 0; m < 16; m++)
            table[m] = tfhe_encode(&toy, factor * m % 16);
        reference_rotate(shape, key, accumulator, output, rotations, table, 4);
        assert_words(accumulator, arena_printf(test_arena(), "glwe_after_%s_br_karatsuba", name),
                     512);
        assert_words(output, arena_printf(test_arena(), "lwe_after_%s_pbs_karatsuba", name), 257);
        assert_int_equal(tfhe_decode(&toy, tfhe_phase(big_key, 256, output)), 4 * factor);
    }
}

static void digits_are_balanced_and_add_up(void **state) {
    (void)state;
    const Gadget gadget = {3, 3};
    int64_t totals[3] = {0};
    for (uint64_t top = 0; top < 1024; top++) {
        int64_t rest = gadget_round(gadget, top << 54);
        uint64_t sum = 0;
        for (unsigned slot = 0; slot < 3; slot++) {
            const int64_t digit = gadget_next(gadget, &rest);
            assert_true(digit >= -4 && digit <= 4);
            sum += (uint64_t)digit * gadget_weight(gadget, slot);
            totals[slot] += digit;
        }
        assert_int_equal(sum, (top + 1) / 2 << 55);
    }
    for (unsigned slot = 0; slot < 3; slot++)
        assert_int_equal(totals[slot], 0);
}

static void noise_model_gives_the_published_failure_probabilities(void **state) {
    (void)state;
    for (const TfheParams *set = tfhe_sets; set < tfhe_sets + tfhe_set_count; set++) {
        const double log2_failure = tfhe_log2_failure(set, tfhe_output_variance(set));
        print_message("%-13s published %.3f, model %.3f\n", set->name, set->log2_failure,
                      log2_failure);
        assert_true(fabs(log2_failure - set->log2_failure) < 0.01);
        assert_true(set->log2_failure <= -128);
        assert_true(set->shape.lwe_dimension <= TFHE_MOST_LWE_BITS);
        assert_true(tfhe_big_words(&set->shape) - 1 <= TFHE_MOST_GLWE_BITS);
        assert_true((tfhe_keyswitch_rows(&set->shape) * 255 << set->shape.keyswitch.base_log) <
                    pow2(32));
        assert_ptr_equal(tfhe_params_named(set->published_name), set);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_answers_match_word_for_word),
        cmocka_unit_test(digits_are_balanced_and_add_up),
        cmocka_unit_test(noise_model_gives_the_published_failure_probabilities),
    };
    return RUN_ON_HOST(tests);
}
