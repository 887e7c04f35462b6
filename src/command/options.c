#include "command/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { HELP_COLUMN = 28 };

Setting *options_find(const Options *options, const char *name) {
    for (size_t i = 0; i < options->count; i++)
        if (strcmp(options->settings[i].option->name, name) == 0)
            return &options->settings[i];
    return NULL;
}

void options_add(Options *options, const Option *table) {
    size_t added = 0;
    while (table && table[added].name)
        added++;
    Setting *settings = ARENA_ALLOC(options->arena, Setting, options->count + added);
    for (size_t i = 0; i < options->count; i++)
        settings[i] = options->settings[i];
    options->settings = settings;
    for (size_t i = 0; i < added; i++)
        if (!options_find(options, table[i].name))
            settings[options->count++] = (Setting){&table[i], table[i].fallback, false};
}

static const Setting *declared(const Options *options, const char *name) {
    const Setting *setting = options_find(options, name);
    if (!setting)
        fatal("the option '%s' is in no table", name);
    return setting;
}

// Decimal, or hexadecimal after 0x. Returns what follows the number, or NULL if there is none.
static const char *scan_number(const char *text, uint64_t *number) {
    char *end;
    text += strspn(text, " ");
    errno = 0;
    *number = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)*text) && errno == 0 ? end + strspn(end, " ") : NULL;
}

static bool numbers_valid(const Option *option, const char *text) {
    for (uint64_t number;; text++) {
        text = scan_number(text, &number);
        if (!text || number < option->min || (option->max && number > option->max))
            return false;
        if (*text != ',' || option->kind != OPTION_NUMBERS)
            return *text == '\0';
    }
}

static int choice_index(const char *choices, const char *word) {
    for (int index = 0;; index++) {
        const size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncmp(choices, word, length) == 0)
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

// What the value should have been, or NULL if it is that.
static const char *expectation(Arena *arena, const Option *option, const char *text) {
    char *end;
    switch (option->kind) {
    case OPTION_NUMBER:
    case OPTION_NUMBERS:
        return numbers_valid(option, text)
                   ? NULL
                   : arena_printf(arena, "%s from %" PRIu64 " to %s",
                                  option->kind == OPTION_NUMBER ? "a whole number"
                                                                : "whole numbers, comma-separated,",
                                  option->min,
                                  option->max ? arena_printf(arena, "%" PRIu64, option->max)
                                              : "2^64 - 1");
    case OPTION_REAL:
        return isfinite(strtod(text, &end)) && end != text && !*end ? NULL : "a finite number";
    case OPTION_CHOICE:
        return choice_index(option->value, text) >= 0 ? NULL : option->value;
    case OPTION_LINES:
        return NULL;
    default:
        return *text ? NULL : "a value";
    }
}

static const char *shown_name(Arena *arena, const Option *option, const char *prefix) {
    if (!*prefix)
        return arena_printf(arena, "'%s'", option->name);
    if (option->positional)
        return option->value;
    return strcmp(option->name, "output") == 0 ? "-o" : arena_printf(arena, "--%s", option->name);
}

Status options_refuse_unknown(const Options *options, const char *prefix, const char *name) {
    Nearest nearest = {.word = name};
    for (size_t i = 0; i < options->count; i++)
        nearest_offer(&nearest, options->settings[i].option->name);
    return FAIL(STATUS_BAD_INPUT, "unknown %s '%s%s'; the nearest is '%s%s'",
                *prefix ? "option" : "key", prefix, name, prefix, nearest.best);
}

Status options_set(Options *options, const char *prefix, const char *name, const char *text) {
    Setting *setting = options_find(options, name);
    if (!setting)
        return options_refuse_unknown(options, prefix, name);
    const char *shown = shown_name(options->arena, setting->option, prefix);
    if (setting->given && !setting->option->repeats)
        return FAIL(STATUS_BAD_INPUT, "%s is given twice: '%s' and '%s'", shown, setting->text,
                    text);
    const char *expected = expectation(options->arena, setting->option, text);
    if (expected)
        return FAIL(STATUS_BAD_INPUT, "%s takes %s, not '%s'", shown, expected, text);
    const Setting value = {setting->option, text, true};
    if (setting->given) {
        Setting *more = ARENA_ALLOC(options->arena, Setting, options->count + 1);
        options->settings = memcpy(more, options->settings, options->count * sizeof *more);
        setting = &more[options->count++];
    }
    *setting = value;
    return STATUS_OK;
}

Status options_check_required(const Options *options, const char *prefix) {
    for (size_t i = 0; i < options->count; i++) {
        const Option *option = options->settings[i].option;
        if (option->required && !options->settings[i].text)
            return FAIL(STATUS_BAD_INPUT, "%s is missing (%s)",
                        shown_name(options->arena, option, prefix), option->help);
    }
    return STATUS_OK;
}

static Status set_positional(Options *options, const char *text) {
    for (size_t i = 0; i < options->count; i++)
        if (options->settings[i].option->positional &&
            (!options->settings[i].given || options->settings[i].option->repeats))
            return options_set(options, "--", options->settings[i].option->name, text);
    return FAIL(STATUS_BAD_INPUT, "unexpected argument '%s'", text);
}

static bool is_bare(const char *argument) {
    return argument[0] != '-' || !argument[1];
}

// Takes its values from the `count` arguments that follow, and says how many it has `used`.
static Status set_named(Options *options, const char *argument, char *const *rest, int count,
                        int *used) {
    const char *next = count ? *rest : NULL;
    char *name = arena_printf(options->arena, "%s",
                              strcmp(argument, "-o") ? argument + strspn(argument, "-") : "output");
    char *equals = strchr(name, '=');
    if (equals)
        *equals = '\0';
    const Setting *setting = options_find(options, name);
    if (!setting)
        return options_refuse_unknown(options, "--", name);
    if (setting->option->kind == OPTION_FLAG)
        return equals ? FAIL(STATUS_BAD_INPUT, "--%s takes no value", name)
                      : options_set(options, "--", name, "true");
    if (!equals && (!next || strncmp(next, "--", 2) == 0))
        return FAIL(STATUS_BAD_INPUT, "%s needs a value (%s)", argument, setting->option->help);
    if (equals)
        return options_set(options, "--", name, equals + 1);
    const bool repeats = setting->option->repeats;
    do
        TRY(options_set(options, "--", name, rest[(*used)++]));
    while (repeats && *used < count && is_bare(rest[*used]));
    return STATUS_OK;
}

Status options_parse(Options *options, int count, char *const *arguments) {
    bool only_positional = false;
    for (int i = 0; i < count; i++) {
        int used = 0;
        if (only_positional || is_bare(arguments[i]))
            TRY(set_positional(options, arguments[i]));
        else if (strcmp(arguments[i], "--") == 0)
            only_positional = true;
        else
            TRY(set_named(options, arguments[i], arguments + i + 1, count - i - 1, &used));
        i += used;
    }
    return options_check_required(options, "--");
}

bool option_given(const Options *options, const char *name) {
    return declared(options, name)->given;
}

const char *option_text(const Options *options, const char *name) {
    return declared(options, name)->text;
}

size_t option_texts(const Options *options, const char *name, const char ***texts) {
    const Option *option = declared(options, name)->option;
    size_t count = 0;
    *texts = ARENA_ALLOC(options->arena, const char *, options->count);
    for (const Setting *at = options->settings; at < options->settings + options->count; at++)
        if (at->option == option && at->text)
            (*texts)[count++] = at->text;
    return count;
}

uint64_t option_number(const Options *options, const char *name) {
    const uint64_t *numbers;
    return option_numbers(options, name, &numbers) ? numbers[0] : 0;
}

double option_real(const Options *options, const char *name) {
    const char *text = option_text(options, name);
    return text ? strtod(text, NULL) : 0;
}

size_t option_numbers(const Options *options, const char *name, const uint64_t **numbers) {
    const char *text = option_text(options, name);
    uint64_t *found = ARENA_ALLOC(options->arena, uint64_t, text ? strlen(text) : 0);
    size_t count = 0;
    while (text && *text && (text = scan_number(text + (*text == ','), &found[count])))
        count++;
    *numbers = found;
    return count;
}

int option_choice(const Options *options, const char *name) {
    const Setting *setting = declared(options, name);
    return setting->text ? choice_index(setting->option->value, setting->text) : -1;
}

const char **options_arguments(const Options *options, bool (*wanted)(const Option *)) {
    Arena *arena = options->arena;
    const char **arguments = ARENA_ALLOC(arena, const char *, options->count + 1);
    size_t count = 0;
    for (const Setting *at = options->settings; at < options->settings + options->count; at++) {
        if (!at->given || !wanted(at->option))
            continue;
        if (at->option->positional)
            arguments[count++] =
                arena_printf(arena, "%s%s", *at->text == '-' ? "./" : "", at->text);
        else if (at->option->kind == OPTION_FLAG)
            arguments[count++] = arena_printf(arena, "--%s", at->option->name);
        else
            arguments[count++] = arena_printf(arena, "--%s=%s", at->option->name, at->text);
    }
    return arguments;
}

void options_print_help(const Option *table) {
    for (const Option *option = table; option && option->name; option++) {
        const char *value = option->kind != OPTION_FLAG && option->value ? option->value : "";
        const int width = option->positional
                              ? printf("  %s", value)
                              : printf("  %s--%s %s", strcmp(option->name, "output") ? "" : "-o, ",
                                       option->name, value);
        if (width < HELP_COLUMN)
            printf("%*s%s", HELP_COLUMN - width, "", option->help);
        else
            printf("\n%*s%s", HELP_COLUMN, "", option->help);
        if (option->fallback)
            printf(" (default: %s)", option->fallback);
        putchar('\n');
    }
}

Status option_refuse(const Options *options, const char *name, const char *instead) {
    if (option_given(options, name))
        return FAIL(STATUS_BAD_INPUT, "--%s is for %s", name, instead);
    return STATUS_OK;
}
