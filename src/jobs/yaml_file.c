#include "jobs/yaml_file.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "files/text_file.h"

enum { MAX_FILE_BYTES = 256 << 10, MAX_DEPTH = 16, MAX_LIST_ITEMS = 1024 };
static const char NO_BREAK_SPACE[] = "\xc2\xa0";

size_t yaml_file_line(const yaml_node_t *node) {
    return node->start_mark.line + 1;
}

Status yaml_file_at(const YamlFile *file, const yaml_node_t *node, Status status) {
    return status == STATUS_OK
               ? status
               : FAIL(status, "%s:%zu: %s", file->path, yaml_file_line(node), status_message());
}

// What pasting or an editor leaves, and the eye misses.
static const char *likely_cause(const char *text) {
    return strstr(text, "\n\t")           ? "; indent with spaces, not tabs"
           : strstr(text, NO_BREAK_SPACE) ? "; replace the file's no-break spaces with plain ones"
           : strstr(text, "```")          ? "; remove the ``` lines"
                                          : "";
}

static Status refuse_syntax(const char *path, const Bytes *text, const yaml_parser_t *parser) {
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t i = 0; i < parser->problem_offset && i < text->count; i++)
            line += text->items[i] == '\n';
        return FAIL(STATUS_BAD_INPUT, "%s:%zu: %s; save the file as UTF-8 text", path, line,
                    parser->problem);
    }
    return FAIL(STATUS_BAD_INPUT, "%s:%zu: %s%s%s%s", path, parser->problem_mark.line + 1,
                parser->problem, parser->context ? " " : "", parser->context ? parser->context : "",
                likely_cause((const char *)text->items));
}

// libyaml's time grows with the square of the depth, so that is bounded before loading.
static Status check_outline(const char *path, const Bytes *text, yaml_parser_t *parser) {
    int depth = 0, roots = 0;
    for (yaml_event_type_t type = YAML_NO_EVENT; type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return refuse_syntax(path, text, parser);
        type = event.type;
        const size_t line = event.start_mark.line + 1;
        const bool opens = type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        const bool scalar = type == YAML_SCALAR_EVENT && event.data.scalar.length;
        const bool has_nul = scalar && memchr(event.data.scalar.value, 0, event.data.scalar.length);
        yaml_event_delete(&event);
        roots += depth == 0 && (opens || scalar);
        depth += opens - (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
        if (depth > MAX_DEPTH || roots > 1 || has_nul)
            return FAIL(STATUS_BAD_INPUT, "%s:%zu: %s", path, line,
                        has_nul     ? "a value holds a NUL character"
                        : roots > 1 ? "a second document; keep one per file"
                                    : "nested too deeply");
    }
    return STATUS_OK;
}

static void delete_parser(void *parser) {
    yaml_parser_delete(parser);
}

static void delete_document(void *document) {
    yaml_document_delete(document);
}

static yaml_parser_t *parser_of(Arena *arena, const Bytes *text) {
    yaml_parser_t *parser = ARENA_ALLOC(arena, yaml_parser_t, 1);
    yaml_parser_initialize(parser);
    arena_defer(arena, delete_parser, parser);
    yaml_parser_set_input_string(parser, text->items, text->count);
    return parser;
}

Status yaml_file_load(Arena *arena, const char *path, YamlFile *file) {
    *file = (YamlFile){arena, path, ARENA_ALLOC(arena, yaml_document_t, 1), NULL};
    Bytes text;
    TRY(text_file_read(arena, path, MAX_FILE_BYTES, &text));
    TRY(check_outline(path, &text, parser_of(arena, &text)));
    yaml_parser_t *parser = parser_of(arena, &text);
    if (!yaml_parser_load(parser, file->document))
        return refuse_syntax(path, &text, parser);
    arena_defer(arena, delete_document, file->document);
    file->root = yaml_document_get_root_node(file->document);
    return file->root ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "%s is empty", path);
}

static const char *scalar_text(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_one_of(const char *text, const char *const words[3]) {
    return !strcasecmp(text, words[0]) || !strcasecmp(text, words[1]) ||
           !strcasecmp(text, words[2]);
}

static bool is_null(const yaml_node_t *node) {
    return scalar_text(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           is_one_of(scalar_text(node), (const char *[]){"", "~", "null"});
}

Status yaml_file_entries(const YamlFile *file, const yaml_node_t *node, yaml_node_type_t type,
                         const YamlEntry **entries, size_t *count) {
    const bool list = type == YAML_SEQUENCE_NODE;
    if (node->type != type && !is_null(node))
        return yaml_file_at(
            file, node,
            FAIL(STATUS_BAD_INPUT, "expected %s",
                 list ? "a list, each item after a '- '" : "keys, as in 'key: value'"));
    *count = node->type != type ? 0
             : list ? (size_t)(node->data.sequence.items.top - node->data.sequence.items.start)
                    : (size_t)(node->data.mapping.pairs.top - node->data.mapping.pairs.start);
    if (*count > MAX_LIST_ITEMS)
        return yaml_file_at(file, node, FAIL(STATUS_BAD_INPUT, "over %d entries", MAX_LIST_ITEMS));
    YamlEntry *found = ARENA_ALLOC(file->arena, YamlEntry, *count);
    *entries = found;
    for (size_t i = 0; i < *count; i++) {
        found[i].value =
            yaml_document_get_node(file->document, list ? node->data.sequence.items.start[i]
                                                        : node->data.mapping.pairs.start[i].value);
        if (list)
            continue;
        found[i].key =
            yaml_document_get_node(file->document, node->data.mapping.pairs.start[i].key);
        if (!(found[i].name = scalar_text(found[i].key)))
            return yaml_file_at(file, found[i].key, FAIL(STATUS_BAD_INPUT, "a key must be a word"));
    }
    return STATUS_OK;
}

static Status join_list(const YamlFile *file, const yaml_node_t *list, char separator,
                        const char **text) {
    const YamlEntry *items;
    size_t count, bytes = 1;
    TRY(yaml_file_entries(file, list, YAML_SEQUENCE_NODE, &items, &count));
    for (size_t i = 0; i < count; i++) {
        if (!scalar_text(items[i].value))
            return yaml_file_at(file, items[i].value,
                                FAIL(STATUS_BAD_INPUT, "expected a plain value; put it in quotes"));
        bytes += strlen(scalar_text(items[i].value)) + 1;
    }
    char *end = arena_alloc(file->arena, bytes, 1);
    *text = end;
    for (size_t i = 0; i < count; i++) {
        if (i)
            *end++ = separator;
        end = stpcpy(end, scalar_text(items[i].value));
    }
    return STATUS_OK;
}

Status yaml_file_value(const YamlFile *file, const YamlEntry *entry, const Options *options,
                       const char **text) {
    const Setting *setting = options_find(options, entry->name);
    if (!setting)
        return yaml_file_at(file, entry->key, options_refuse_unknown(options, "", entry->name));
    const OptionKind kind = setting->option->kind;
    if (entry->value->type == YAML_SEQUENCE_NODE &&
        (kind == OPTION_NUMBERS || kind == OPTION_LINES))
        return join_list(file, entry->value, kind == OPTION_NUMBERS ? ',' : '\n', text);
    *text = scalar_text(entry->value);
    if (!*text || is_null(entry->value))
        return yaml_file_at(file, entry->key,
                            FAIL(STATUS_BAD_INPUT, "'%s' takes one value (%s)", entry->name,
                                 setting->option->help));
    if (kind != OPTION_FLAG || is_one_of(*text, (const char *[]){"true", "yes", "on"}))
        return STATUS_OK;
    if (!is_one_of(*text, (const char *[]){"false", "no", "off"}))
        return yaml_file_at(
            file, entry->key,
            FAIL(STATUS_BAD_INPUT, "'%s' takes true or false, not '%s'", entry->name, *text));
    *text = NULL;
    return STATUS_OK;
}

Status yaml_file_options(const YamlFile *file, const yaml_node_t *mapping, Options *options) {
    const YamlEntry *entries;
    size_t count;
    TRY(yaml_file_entries(file, mapping, YAML_MAPPING_NODE, &entries, &count));
    for (const YamlEntry *entry = entries; entry < entries + count; entry++) {
        const char *text;
        TRY(yaml_file_value(file, entry, options, &text));
        if (text && strstr(text, NO_BREAK_SPACE)) // a launcher would fail on it only once queued
            return yaml_file_at(file, entry->key,
                                FAIL(STATUS_BAD_INPUT,
                                     "'%s' holds a no-break space; replace it with a plain one",
                                     entry->name));
        if (text)
            TRY(yaml_file_at(file, entry->key, options_set(options, "", entry->name, text)));
    }
    return yaml_file_at(file, mapping, options_check_required(options, ""));
}
