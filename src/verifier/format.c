#include "verifier/format.h"

const Format FORMAT_1 = {
    .version = 1,
    .protocol_name = "Tessera proof 1: Goldilocks^3, BLAKE2s-256, unique decoding",
    .model_id_name = "tessera model 1",
    .data_id_name = "tessera data 1",

    .digit_bits = 16,
    .product_max_depth = 3,
    .sum_max_parts = 16,
    .min_split_cells = 1 << 16,
    .runs_per_segment = 4,
    .wide_digit_bits = 16,

    .security_bits = 128,
    .grinding_bits = 16,
    .lg_rows = 6,
    .lg_fold_rows = 4,
    .lg_max_cells = 35,
    .lg_max_columns = MAX_VARIABLES,
    .rate = 10,
    .low_rate = 5,
    .lg_small_table = 22,
    .lg_columns_per_opening = 8,
    .lg_first_fold_blowup = 2,
    .lg_later_fold_blowup = 3,
    .clear_length = 4096,

    .chunk_values = 4096,
};

const Format FORMAT_2 = {
    .version = 2,
    .protocol_name = "Tessera proof 2: Goldilocks^3, BLAKE2s-256, unique decoding",
    .model_id_name = "tessera model 2",
    .data_id_name = "tessera data 2",

    .digit_bits = 16,
    .product_max_depth = 3,
    .sum_max_parts = 16,
    .min_split_cells = 1 << 16,
    .runs_per_segment = 4,
    .wide_digit_bits = 22,
    .virtual_remainders = true,
    .keys_imply_ranges = true,
    .splits_matrices = true,
    .constrains_targets = true,

    .security_bits = 128,
    .grinding_bits = 16,
    .lg_rows = 6,
    .lg_fold_rows = 4,
    .lg_max_cells = 38,
    .lg_max_columns = 25,
    .rate = 10,
    .low_rate = 5,
    .lg_small_table = 22,
    .lg_columns_per_opening = 8,
    .lg_first_fold_blowup = 2,
    .lg_later_fold_blowup = 3,
    .clear_length = 4096,

    .chunk_values = 4096,
    .has_forks = true,
    .segments_per_fork = 4,
    .reduces_claims = true,
    .discards_work_hash = true,
};

const Format *format_of(unsigned version) {
    return version == 1 ? &FORMAT_1 : version == 2 ? &FORMAT_2 : NULL;
}
