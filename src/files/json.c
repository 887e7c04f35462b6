#include "files/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32 };
static const char DIGITS[] = "0123456789", HEX_DIGITS[] = "0123456789abcdefABCDEF";

char json_peek(Json *json) {
    json->at += strspn(json->at, " \t\r\n");
    return *json->at;
}

bool json_take(Json *json, char character) {
    const bool found = json_peek(json) == character;
    json->at += found;
    return found;
}

// ---- Strings ----

// The length of the character at `text`, or 0 if it is not in UTF-8's one form for it.
static size_t character_bytes(const unsigned char *text) {
    static const uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return 1;
    const size_t count =
        *text >= 0xf8 ? 0 : (*text >= 0xc0) * 2U + (*text >= 0xe0) + (*text >= 0xf0);
    uint32_t code = *text & (0x7fU >> count);
    for (size_t i = 1; i < count; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= LEAST[count] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? count : 0;
}

static void append_character(Bytes *out, uint32_t code) {
    static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    LIST_PUSH(*out, (uint8_t)(LEADS[more] | code >> 6 * more));
    for (int i = more; i-- > 0;)
        LIST_PUSH(*out, (uint8_t)(0x80 | (code >> 6 * i & 0x3f)));
}

static bool take_code_unit(Json *json, uint32_t *unit) {
    char digits[5] = {0};
    if (strncmp(json->at, "\\u", 2) != 0)
        return false;
    strncpy(digits, json->at + 2, 4);
    if (strspn(digits, HEX_DIGITS) != 4)
        return false;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    json->at += 6;
    return true;
}

static Status take_escape(Json *json, uint32_t *code) {
    static const char NAMES[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
    const char *name = json->at[1] ? strchr(NAMES, json->at[1]) : NULL;
    if (name) {
        *code = (uint32_t)MEANINGS[name - NAMES];
        json->at += 2;
        return STATUS_OK;
    }
    REQUIRE(take_code_unit(json, code), "a string has an unknown escape");
    if (*code >> 11 != 0xd800 >> 11)
        return STATUS_OK;
    uint32_t low;
    REQUIRE(*code < 0xdc00 && take_code_unit(json, &low) && low >> 10 == 0xdc00 >> 10,
            "a string has half of a surrogate pair");
    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return STATUS_OK;
}

// `out` may be NULL.
static Status take_string(Json *json, Bytes *out) {
    REQUIRE(json_take(json, '"'), "a string in double quotes is expected");
    while (*json->at != '"') {
        REQUIRE(*json->at, "a string does not end on its line");
        REQUIRE((unsigned char)*json->at >= ' ', "a string has a control character; escape it");
        if (*json->at == '\\') {
            uint32_t code;
            TRY(take_escape(json, &code));
            if (out)
                append_character(out, code);
            continue;
        }
        const size_t count = character_bytes((const unsigned char *)json->at);
        REQUIRE(count, "a string is not in UTF-8");
        if (out)
            bytes_append(out, json->at, count);
        json->at += count;
    }
    json->at++;
    return STATUS_OK;
}

Status json_string(Arena *arena, Json *json, const char **text) {
    Bytes *out = arena_bytes(arena);
    TRY(take_string(json, out));
    LIST_PUSH(*out, 0);
    *text = (const char *)out->items;
    REQUIRE(strlen(*text) + 1 == out->count, "a string has the character U+0000");
    return STATUS_OK;
}

// ---- Numbers ----

typedef struct {
    const char *whole, *fraction, *exponent, *end; // the third is NULL if it has none
    size_t whole_digits, fraction_digits;
} Number;

static bool scan_number(Json *json, Number *number) {
    const bool negative = json_peek(json) == '-';
    const char *at = json->at + negative;
    *number = (Number){.whole = at, .whole_digits = strspn(at, DIGITS)};
    if (!number->whole_digits || (*at == '0' && number->whole_digits > 1))
        return false;
    at += number->whole_digits;
    if (*at == '.') {
        number->fraction = ++at;
        number->fraction_digits = strspn(at, DIGITS);
        if (!number->fraction_digits)
            return false;
        at += number->fraction_digits;
    }
    if (*at == 'e' || *at == 'E') {
        number->exponent = ++at;
        at += *at == '+' || *at == '-';
        if (!strspn(at, DIGITS))
            return false;
        at += strspn(at, DIGITS);
    }
    number->end = at;
    return true;
}

bool json_integer(Json *json, int64_t *value) {
    Number number;
    if (!scan_number(json, &number) || number.fraction || number.exponent)
        return false;
    errno = 0;
    *value = strtoll(json->at, NULL, 10);
    json->at = number.end;
    return errno == 0;
}

Status json_integers(Arena *arena, Json *json, size_t most, const int64_t **values, size_t *count) {
    Bytes *list = arena_bytes(arena);
    REQUIRE(json_take(json, '['), "it must be a list of whole numbers");
    for (*count = 0; !json_take(json, ']');) {
        int64_t value;
        REQUIRE((!*count || json_take(json, ',')) && json_integer(json, &value),
                "it must be a list of whole numbers");
        REQUIRE(++*count <= most, "it is too long: it has over %zu numbers", most);
        bytes_append(list, &value, sizeof value);
    }
    *values = *count ? (const int64_t *)list->items : ARENA_ALLOC(arena, int64_t, 1);
    return STATUS_OK;
}

bool json_hex(Json *json, void *data, size_t bytes) {
    if (!json_take(json, '"') || strspn(json->at, HEX_DIGITS) != 2 * bytes)
        return false;
    for (size_t i = 0; i < bytes; i++, json->at += 2)
        ((uint8_t *)data)[i] = (uint8_t)strtoul((char[]){json->at[0], json->at[1], 0}, NULL, 16);
    return *json->at == '"' && json_take(json, '"');
}

// In decimal, so that neither the locale nor binary rounding has a say.
bool json_millionths(Json *json, int64_t *value) {
    Number number;
    if (!scan_number(json, &number))
        return false;
    const long exponent = number.exponent ? strtol(number.exponent, NULL, 10) : 0;
    if (exponent < -1000 || exponent > 1000)
        return false;
    const long digits = (long)(number.whole_digits + number.fraction_digits);
    const long kept = (long)number.whole_digits + exponent + 6;
    bool is_zero = true;
    *value = 0;
    for (long i = 0; i < digits || i < kept; i++) {
        const int digit =
            i >= digits ? 0 : number.whole[i + (i >= (long)number.whole_digits)] - '0';
        is_zero &= digit == 0;
        if (i < kept && *value >= INT64_C(100000000000000000))
            return false;
        *value = i < kept ? *value * 10 + digit : *value + (i == kept && digit >= 5);
    }
    *value += !is_zero && *value == 0;
    const bool negative = *json->at == '-';
    json->at = number.end;
    return is_zero || !negative;
}

// ---- Any value ----

static Status skip_value(Json *json, int depth);

static Status skip_members(Json *json, char closing, int depth) {
    REQUIRE(depth < MAX_DEPTH, "values are nested over %d deep", MAX_DEPTH);
    if (json_take(json, closing))
        return STATUS_OK;
    do {
        if (closing == '}') {
            TRY(take_string(json, NULL));
            REQUIRE(json_take(json, ':'), "a colon is expected");
        }
        TRY(skip_value(json, depth + 1));
    } while (json_take(json, ','));
    REQUIRE(json_take(json, closing), "a comma or %c is expected", closing);
    return STATUS_OK;
}

static Status skip_value(Json *json, int depth) {
    static const char *const WORDS[] = {"true", "false", "null"};
    if (json_peek(json) == '"')
        return take_string(json, NULL);
    if (json_take(json, '{'))
        return skip_members(json, '}', depth);
    if (json_take(json, '['))
        return skip_members(json, ']', depth);
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (strncmp(json->at, WORDS[i], strlen(WORDS[i])) == 0) {
            json->at += strlen(WORDS[i]);
            return STATUS_OK;
        }
    Number number;
    REQUIRE(scan_number(json, &number), "a value is expected");
    json->at = number.end;
    return STATUS_OK;
}

Status json_skip(Json *json) {
    return skip_value(json, 0);
}

// ---- Writing ----

void json_put(Bytes *out, const char *format, ...) {
    Arena own = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&own, format, arguments);
    va_end(arguments);
    bytes_append(out, text, strlen(text));
    arena_free(&own);
}

void json_put_string(Bytes *out, const char *text) {
    LIST_PUSH(*out, '"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ')
            json_put(out, "\\u%04x", *at);
        else if (*at == '"' || *at == '\\')
            json_put(out, "\\%c", *at);
        else
            LIST_PUSH(*out, *at);
    LIST_PUSH(*out, '"');
}

void json_put_millionths(Bytes *out, uint64_t value) {
    json_put(out, "%" PRIu64 ".%06" PRIu64, value / 1000000, value % 1000000);
    while (out->items[out->count - 1] == '0')
        out->count--;
    out->count -= out->items[out->count - 1] == '.';
}

void json_put_integers(Bytes *out, const int64_t *values, size_t count) {
    LIST_PUSH(*out, '[');
    for (size_t i = 0; i < count; i++)
        json_put(out, "%s%" PRId64, i ? "," : "", values[i]);
    LIST_PUSH(*out, ']');
}

void json_put_hex(Bytes *out, const void *data, size_t bytes) {
    LIST_PUSH(*out, '"');
    for (size_t i = 0; i < bytes; i++)
        json_put(out, "%02x", ((const uint8_t *)data)[i]);
    LIST_PUSH(*out, '"');
}
