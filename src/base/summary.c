#include "base/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"

enum { PASSAGE_COLUMNS = 72 };

typedef enum { ENTRY_TEXT, ENTRY_LITERAL, ENTRY_OBJECT, ENTRY_LIST, ENTRY_PASSAGE } EntryKind;

// Entries are kept in reading order; a container's members are the deeper ones that follow it.
typedef struct SummaryEntry {
    struct SummaryEntry *next;
    EntryKind kind;
    unsigned depth;
    const char *key, *json, *human;
    Readers readers;
} Entry;

static void add(Summary *summary, EntryKind kind, const char *key, const char *json,
                const char *human) {
    Entry *entry = ARENA_ALLOC(summary->arena, Entry, 1);
    *entry =
        (Entry){NULL, kind,  summary->depth,  key ? arena_printf(summary->arena, "%s", key) : "",
                json, human, summary->readers};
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

void summary_passage(Summary *summary, const char *key, const char *text) {
    const char *kept = arena_printf(summary->arena, "%s", text);
    add(summary, ENTRY_PASSAGE, key, kept, kept);
}

void summary_count(Summary *summary, const char *key, uint64_t value) {
    const char *text = arena_printf(summary->arena, "%" PRIu64, value);
    add(summary, ENTRY_LITERAL, key, text, text);
}

static const char *list_integers(Arena *arena, const int64_t *values, size_t count) {
    Bytes *text = arena_bytes(arena);
    for (size_t i = 0; i < count; i++) {
        char number[24];
        bytes_append(
            text, number,
            (size_t)snprintf(number, sizeof number, "%s%" PRId64, i ? ", " : "", values[i]));
    }
    LIST_PUSH(*text, 0);
    return (const char *)text->items;
}

void summary_integers(Summary *summary, const char *key, const int64_t *values, size_t count) {
    enum { END = 6, MOST_SHOWN = 16 };
    Arena *arena = summary->arena;
    if (!values) {
        add(summary, ENTRY_LITERAL, key, "null", "not shown");
        return;
    }
    const char *all = arena_printf(arena, "[%s]", list_integers(arena, values, count));
    add(summary, ENTRY_LITERAL, key, all,
        count <= MOST_SHOWN
            ? all
            : arena_printf(arena, "[%s, ..., %s] (%zu)", list_integers(arena, values, END),
                           list_integers(arena, values + count - END, END), count));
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
        summary->readers = entry->readers;
        add(summary, entry->kind, entry->key,
            entry->json ? arena_printf(arena, "%s", entry->json) : NULL,
            entry->human ? arena_printf(arena, "%s", entry->human) : NULL);
    }
    summary->depth = depth;
    summary->readers = FOR_ALL;
}

// No command whose summary is kept writes for one kind of reader.
void summary_put_fields(const Summary *summary, Bytes *bytes) {
    for (const Entry *entry = summary->first; entry; entry = entry->next) {
        ASSERT(entry->readers == FOR_ALL);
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
        const bool has_value = kind != ENTRY_OBJECT && kind != ENTRY_LIST;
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

static void print_character(const char *at, Character character, bool json, FILE *stream) {
    const unsigned code = character.code;
    if (character.is_printable && json && (code == '"' || code == '\\'))
        fprintf(stream, "\\%c", *at);
    else if (character.is_printable)
        fwrite(at, 1, character.bytes, stream);
    else if (code > 0xffff && json)
        fprintf(stream, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    else if (code > 0xffff)
        fprintf(stream, "\\U%08x", code);
    else
        fprintf(stream, json || code > 0xff ? "\\u%04x" : "\\x%02x", code);
}

// Texts may come from others' files, and must neither break the JSON nor forge a line.
static void print_text(const char *text, bool json, FILE *stream) {
    while (*text) {
        const Character character = unicode_next(text);
        print_character(text, character, json, stream);
        text += character.bytes;
    }
}

// At a line break, or after the last space that fits.
static const char *end_of_row(const char *text) {
    const char *after_space = NULL;
    for (size_t columns = 0; *text && *text != '\n';) {
        const Character character = unicode_next(text);
        columns += character.is_printable  ? unicode_columns(character)
                   : character.code > 0xff ? sizeof "\\U00000000" - 1
                                           : sizeof "\\x00" - 1;
        if (columns > PASSAGE_COLUMNS)
            return after_space ? after_space : text;
        text += character.bytes;
        if (character.code == ' ')
            after_space = text;
    }
    return text;
}

// Every row is marked, and is too short for a terminal to wrap it, so that none can pass for a line
// of the summary. A colon marks the rest of a line that was too long.
static void print_passage(const char *text, int indent, FILE *stream) {
    char mark = '|';
    do {
        const char *end = end_of_row(text);
        fprintf(stream, "\n%*s%c%s", indent, "", mark, end > text ? " " : "");
        while (text < end) {
            const Character character = unicode_next(text);
            if (*text == '\t')
                fputs("    ", stream);
            else
                print_character(text, character, false, stream);
            text += character.bytes;
        }
        mark = *text == '\n' ? '|' : ':';
    } while (*text == '\n' ? *text++ : *text);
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
        if (member->kind == ENTRY_TEXT || member->kind == ENTRY_PASSAGE)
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
        if (entry->kind == ENTRY_PASSAGE) {
            print_passage(entry->human, 2 * (int)entry->depth + 2, stream);
        } else if (entry->human) {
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
    Arena arena = {0};
    Entry *first = NULL, **link = &first;
    for (const Entry *entry = summary->first; entry; entry = entry->next)
        if (entry->readers != (json ? FOR_PEOPLE : FOR_PROGRAMS)) {
            *link = arena_copy(&arena, entry, sizeof *entry);
            link = &(*link)->next;
        }
    *link = NULL;
    if (json) {
        print_json(first, 0, false, stream);
        fputc('\n', stream);
    } else {
        print_human(first, stream);
    }
    arena_free(&arena);
    fflush(stream);
}
