#include "base/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef enum { ENTRY_TEXT, ENTRY_LITERAL, ENTRY_OBJECT, ENTRY_LIST } EntryKind;

// Entries are kept in reading order; a container's members are the deeper ones that follow it.
typedef struct SummaryEntry {
    struct SummaryEntry *next;
    EntryKind kind;
    unsigned depth;
    const char *key, *json, *human;
} Entry;

static void add(Summary *summary, EntryKind kind, const char *key, const char *json,
                const char *human) {
    Entry *entry = ARENA_ALLOC(summary->arena, Entry, 1);
    *entry = (Entry){NULL, kind, summary->depth, key ? arena_printf(summary->arena, "%s", key) : "",
                     json, human};
    *(summary->last ? &summary->last->next : &summary->first) = entry;
    summary->last = entry;
    summary->depth += kind == ENTRY_OBJECT || kind == ENTRY_LIST;
}

void summary_text(Summary *summary, const char *key, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(summary->arena, format, arguments);
    va_end(arguments);
    add(summary, ENTRY_TEXT, key, text, text);
}

void summary_count(Summary *summary, const char *key, uint64_t value) {
    const char *text = arena_printf(summary->arena, "%" PRIu64, value);
    add(summary, ENTRY_LITERAL, key, text, text);
}

void summary_real(Summary *summary, const char *key, double value) {
    add(summary, ENTRY_LITERAL, key,
        isfinite(value) ? arena_printf(summary->arena, "%.15g", value) : "null",
        arena_printf(summary->arena, fabs(value) >= 1e3 && fabs(value) < 1e9 ? "%.0f" : "%.4g",
                     value));
}

void summary_flag(Summary *summary, const char *key, bool value) {
    add(summary, ENTRY_LITERAL, key, value ? "true" : "false", value ? "yes" : "no");
}

void summary_bytes(Summary *summary, const char *key, uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && bytes >> (10 * unit) >= 1024)
        unit++;
    add(summary, ENTRY_LITERAL, key, arena_printf(summary->arena, "%" PRIu64, bytes),
        arena_printf(summary->arena, "%.*f %s", unit > 0, ldexp((double)bytes, -10 * (int)unit),
                     units[unit]));
}

void summary_hex(Summary *summary, const char *key, const void *data, size_t bytes) {
    char *text = arena_alloc(summary->arena, 2 * bytes + 1, 1);
    for (size_t i = 0; i < bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);
    add(summary, ENTRY_TEXT, key, text, text);
}

void summary_begin_object(Summary *summary, const char *key) {
    add(summary, ENTRY_OBJECT, key, NULL, NULL);
}

void summary_begin_list(Summary *summary, const char *key) {
    add(summary, ENTRY_LIST, key, NULL, NULL);
}

void summary_end(Summary *summary) {
    summary->depth--;
}

void summary_append(Summary *summary, const char *key, const Summary *other) {
    Arena *arena = summary->arena;
    const unsigned depth = summary->depth;
    summary_begin_object(summary, key);
    for (const Entry *entry = other->first; entry; entry = entry->next) {
        summary->depth = depth + 1 + entry->depth;
        add(summary, entry->kind, entry->key,
            entry->json ? arena_printf(arena, "%s", entry->json) : NULL,
            entry->human ? arena_printf(arena, "%s", entry->human) : NULL);
    }
    summary->depth = depth;
}

void summary_put_fields(const Summary *summary, Bytes *bytes) {
    for (const Entry *entry = summary->first; entry; entry = entry->next) {
        fields_put_number(bytes, entry->kind);
        fields_put_number(bytes, entry->depth);
        fields_put_text(bytes, entry->key);
        fields_put_text(bytes, entry->json ? entry->json : "");
        fields_put_text(bytes, entry->human ? entry->human : "");
    }
}

void summary_take_fields(Summary *summary, Fields *fields) {
    summary->first = summary->last = NULL;
    while (fields->bytes_left && !fields->overrun) {
        const EntryKind kind = (EntryKind)fields_number(fields);
        summary->depth = (unsigned)fields_number(fields);
        const char *key = fields_text(fields);
        const char *json = arena_printf(summary->arena, "%s", fields_text(fields));
        const char *human = arena_printf(summary->arena, "%s", fields_text(fields));
        const bool has_value = kind == ENTRY_TEXT || kind == ENTRY_LITERAL;
        add(summary, kind, key, has_value ? json : NULL, has_value ? human : NULL);
    }
    summary->depth = 0;
}

uint64_t summary_find_count(const Summary *summary, const char *key) {
    for (const Entry *entry = summary->first; entry; entry = entry->next)
        if (entry->kind == ENTRY_LITERAL && strcmp(entry->key, key) == 0)
            return strtoull(entry->json, NULL, 10);
    return 0;
}

void summary_failure(Summary *summary, Status status) {
    summary->depth = 0;
    summary_count(summary, "exit_status", status);
    summary_text(summary, "error", "%s", status_message());
}

// The length of the well-formed UTF-8 sequence at `text`, or 0.
static size_t sequence_length(const unsigned char *text) {
    const unsigned lead = text[0];
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    const size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    const unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++)
        if (text[i] < (i == 1 ? low : 0x80) || text[i] > (i == 1 ? high : 0xbf))
            return 0;
    return length;
}

// Texts may come from others' files, and must neither break the JSON nor forge a line.
static void print_text(const char *text, bool json, FILE *stream) {
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const size_t length = sequence_length(at);
        if (length == 0 || *at < 0x20 || *at == 0x7f)
            fprintf(stream, json ? "\\u%04x" : "\\x%02x", *at);
        else if (json && (*at == '"' || *at == '\\'))
            fprintf(stream, "\\%c", *at);
        else
            fwrite(at, 1, length, stream);
        at += length ? length : 1;
    }
}

static void print_json_text(const char *text, FILE *stream) {
    fputc('"', stream);
    print_text(text, true, stream);
    fputc('"', stream);
}

// Prints the members that start at `entry`, and returns the entry after them.
static const Entry *print_json(const Entry *entry, unsigned depth, bool list, FILE *stream) {
    fputc(list ? '[' : '{', stream);
    for (const char *comma = ""; entry && entry->depth == depth; comma = ", ") {
        const Entry *member = entry;
        entry = entry->next;
        fputs(comma, stream);
        if (!list) {
            print_json_text(member->key, stream);
            fputs(": ", stream);
        }
        if (member->kind == ENTRY_TEXT)
            print_json_text(member->json, stream);
        else if (member->kind == ENTRY_LITERAL)
            fputs(member->json, stream);
        else
            entry = print_json(entry, depth + 1, member->kind == ENTRY_LIST, stream);
    }
    fputc(list ? ']' : '}', stream);
    return entry;
}

// A key that is a name, such as a dataset's path, keeps its underscores. Released keys such as
// `peak_bytes_a_rank` keep their names in JSON, and read "per rank" here.
static void print_label(const char *key, FILE *stream) {
    if (key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0')
        print_text(key, false, stream);
    else
        for (; *key; key++) {
            const bool per = strncmp(key, "_a_", 3) == 0;
            if (per) {
                fputs(" per", stream);
                key += 2;
            }
            fputc(*key == '_' ? ' ' : *key, stream);
        }
    fputc(':', stream);
}

static void print_human(const Entry *entry, FILE *stream) {
    for (bool line_begun = false; entry; entry = entry->next) {
        if (line_begun)
            fputc(' ', stream);
        else
            fprintf(stream, "%*s", 2 * (int)entry->depth, "");
        if (*entry->key)
            print_label(entry->key, stream);
        else
            fputc('-', stream);
        if (entry->human) {
            fputc(' ', stream);
            print_text(entry->human, false, stream);
        }
        line_begun = !*entry->key && entry->next && entry->next->depth > entry->depth;
        if (!line_begun)
            fputc('\n', stream);
    }
}

void summary_print(const Summary *summary, bool json, FILE *stream) {
    if (summary->silent)
        return;
    if (json) {
        print_json(summary->first, 0, false, stream);
        fputc('\n', stream);
    } else {
        print_human(summary->first, stream);
    }
    fflush(stream);
}
