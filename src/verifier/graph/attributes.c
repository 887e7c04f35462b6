#include "verifier/graph/attributes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *key;
    size_t offset;
    bool is_list;
    int64_t min, max;
} AttributeRule;

enum { LIST_MAX = 2 * NODE_MAX_RANK, SIGNATURE_MAX_BYTES = 128 };
#define NUMBER(key, min, max)                                                                      \
    { #key, offsetof(Attributes, key), false, min, max }
#define NUMBERS(key, min, max)                                                                     \
    { #key, offsetof(Attributes, key), true, min, max }
#define EXTENT INT32_MAX
#define LARGE ((int64_t)1 << 60)

static const AttributeRule KEYS[] = {
    NUMBER(scale, -NODE_MAX_SCALE, NODE_MAX_SCALE),
    NUMBER(bits, 1, NODE_MAX_BITS),
    NUMBER(integer, 0, 1),
    NUMBER(trainable, 0, TRAINS_APART),
    NUMBER(groups, 1, EXTENT),
    NUMBER(axis, 0, NODE_MAX_RANK - 1),
    NUMBER(first, -LARGE, LARGE),
    NUMBER(shift, 0, NODE_MAX_BITS),
    NUMBER(value, -LARGE, LARGE),
    NUMBER(gradient_scale, 0, SOURCE_MAX_BITS - 2),
    NUMBER(gradient_bits, 2, SOURCE_MAX_BITS),
    NUMBER(update_shift, 0, 32),
    NUMBER(vocabulary, 2, 1 << 26),
    NUMBER(max, 1, GRAPH_MAX_TOKENS),
    NUMBERS(shape, 1, EXTENT),
    NUMBERS(strides, 1, EXTENT),
    NUMBERS(pads, 0, EXTENT),
    NUMBERS(dilations, 1, EXTENT),
    NUMBERS(axes, 0, NODE_MAX_RANK - 1),
    NUMBERS(starts, 0, EXTENT),
    NUMBERS(steps, -EXTENT, EXTENT),
    NUMBERS(gradient, -NODE_MAX_SCALE, NODE_MAX_SCALE),
};
// Every operator takes this key, and a node need not have it.
#define OPTIONAL_KEY "gradient"

int split_words(char *line, char *words[LINE_MAX_WORDS]) {
    static const char SPACE[] = " \t\r";
    int count = 0;
    char *rest;
    for (char *word = strtok_r(line, SPACE, &rest); word; word = strtok_r(NULL, SPACE, &rest)) {
        if (count == LINE_MAX_WORDS)
            return count + 1;
        words[count++] = word;
    }
    return count;
}

// Either may go on with "=VALUE".
static bool same_key(const char *a, const char *b) {
    const size_t length = strcspn(a, "=");
    return length == strcspn(b, "=") && memcmp(a, b, length) == 0;
}

static const AttributeRule *key_of(const char *entry) {
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (same_key(KEYS[i].key, entry))
            return &KEYS[i];
    fatal("an operator names the unknown attribute %s", entry);
}

typedef struct {
    char text[SIGNATURE_MAX_BYTES];
    char *entries[LINE_MAX_WORDS];
    int count;
} Signature;

static void signature_split(const char *text, bool with_optional, Signature *signature) {
    (void)snprintf(signature->text, sizeof signature->text, "%s %s", text ? text : "",
                   with_optional ? OPTIONAL_KEY : "");
    signature->count = split_words(signature->text, signature->entries);
}

static Status parse_numbers(const AttributeRule *key, const char *text, int64_t *numbers,
                            int *count) {
    for (*count = 0; *text; (*count)++) {
        char *end;
        errno = 0;
        const long long number = strtoll(text, &end, 10);
        if (end == text || (*end && (*end != ',' || !end[1])) || *count == LIST_MAX)
            return FAIL(STATUS_BAD_INPUT, "%s is not a short list of integers", key->key);
        if (errno || number < key->min || number > key->max)
            return FAIL(STATUS_BAD_INPUT, "%s must lie between %" PRId64 " and %" PRId64, key->key,
                        key->min, key->max);
        numbers[*count] = number;
        text = *end ? end + 1 : end;
    }
    return STATUS_OK;
}

static Status parse_value(Arena *arena, const AttributeRule *key, const char *text,
                          Attributes *attributes) {
    int64_t numbers[LIST_MAX] = {0};
    int count;
    TRY(parse_numbers(key, text, numbers, &count));
    char *field = (char *)attributes + key->offset;
    if (key->is_list) {
        const Integers list = {arena_copy(arena, numbers, (size_t)count * sizeof *numbers), count};
        memcpy(field, &list, sizeof list);
    } else if (count == 1) {
        memcpy(field, numbers, sizeof *numbers);
    } else {
        return FAIL(STATUS_BAD_INPUT, "%s takes one integer", key->key);
    }
    return STATUS_OK;
}

static int find_key(char *const *words, int count, const char *key) {
    for (int i = 0; i < count; i++)
        if (same_key(words[i], key))
            return i;
    return -1;
}

Status attributes_parse(Arena *arena, const char *signature, char *const *words, int count,
                        Attributes *attributes) {
    Signature keys;
    const bool has_gradient = find_key(words, count, OPTIONAL_KEY) >= 0;
    signature_split(signature, has_gradient, &keys);
    for (int i = 0; i < count; i++)
        if (!strchr(words[i], '=') || find_key(keys.entries, keys.count, words[i]) < 0 ||
            find_key(words, i, words[i]) >= 0)
            return FAIL(STATUS_BAD_INPUT, "\"%.40s\" is unknown or repeated", words[i]);
    for (int i = 0; i < keys.count; i++) {
        const AttributeRule *key = key_of(keys.entries[i]);
        const int given = find_key(words, count, key->key);
        const char *value = strchr(given < 0 ? keys.entries[i] : words[given], '=');
        if (!value)
            return FAIL(STATUS_BAD_INPUT, "%s is missing", key->key);
        TRY(parse_value(arena, key, value + 1, attributes));
    }
    const Integers gradient = attributes->gradient;
    bool is_formats = !has_gradient || gradient.count == 2 || gradient.count == 4;
    for (int i = 1; i < gradient.count; i += 2)
        is_formats &= gradient.at[i] >= 2 && gradient.at[i] <= SOURCE_MAX_BITS;
    REQUIRE(is_formats, "gradient takes one or two pairs of a scale and a width of 2 to %d bits",
            SOURCE_MAX_BITS);
    return STATUS_OK;
}

void attributes_print(Bytes *text, const char *signature, const Attributes *attributes) {
    Signature keys;
    signature_split(signature, attributes->gradient.count > 0, &keys);
    for (int i = 0; i < keys.count; i++) {
        const AttributeRule *key = key_of(keys.entries[i]);
        const void *field = (const char *)attributes + key->offset;
        const Integers list = key->is_list ? *(const Integers *)field : (Integers){field, 1};
        char word[32];
        bytes_append(text, word, (size_t)snprintf(word, sizeof word, " %s=", key->key));
        for (int j = 0; j < list.count; j++) {
            const int length = snprintf(word, sizeof word, "%s%" PRId64, j ? "," : "", list.at[j]);
            bytes_append(text, word, (size_t)length);
        }
    }
}
