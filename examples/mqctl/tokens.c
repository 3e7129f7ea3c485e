#include "tokens.h"

#include "characters.h"

#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT (-1)

struct parser {
    struct tokens *tokens;
    uint32_t max_count;
    const unsigned char *at;
    const unsigned char *end;
    char *decoded; /* where the next string goes */
    enum tokens_result result;
};

/* Returns false. */
static bool fail(struct parser *parser, enum tokens_result result, const char *problem)
{
    const bool is_cut = result == TOKENS_BAD_SYNTAX && parser->at == parser->end;
    parser->result = is_cut ? TOKENS_CUT_SHORT : result;
    parser->tokens->problem = problem;
    return false;
}

static int peek(const struct parser *parser)
{
    return parser->at < parser->end ? *parser->at : END_OF_TEXT;
}

static bool take(struct parser *parser, int byte)
{
    if (peek(parser) != byte)
        return false;
    parser->at++;
    return true;
}

static inline void skip_blanks(struct parser *parser)
{
    for (int c; (c = peek(parser)) <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n');)
        parser->at++;
}

static inline bool take_after_blanks(struct parser *parser, int byte)
{
    skip_blanks(parser);
    return take(parser, byte);
}

/* The four digits after \u. */
static bool read_unit(struct parser *parser, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++, parser->at++) {
        const int c = peek(parser), lower = c | 0x20;
        if ((c < '0' || c > '9') && (lower < 'a' || lower > 'f'))
            return fail(parser, TOKENS_BAD_SYNTAX, "\\u needs four hexadecimal digits");
        *unit = *unit << 4 | (uint32_t)(c <= '9' ? c - '0' : lower - 'a' + 10);
    }
    return true;
}

static bool read_unicode(struct parser *parser)
{
    uint32_t code, low = 0;
    if (!read_unit(parser, &code))
        return false;
    if (code >> 10 == 0xd800 >> 10 && take(parser, '\\') && take(parser, 'u') &&
        !read_unit(parser, &low))
        return false;
    if (low >> 10 == 0xdc00 >> 10)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    else if (code >= 0xd800 && code <= 0xdfff)
        return fail(parser, TOKENS_BAD_SYNTAX, "invalid Unicode: half of a surrogate pair");

    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *parser->decoded++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *parser->decoded++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return true;
}

/* Returns the byte that a backslash and this letter stand for, or 0. */
static inline char meaning_of(unsigned char letter)
{
    static const char meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    return meanings[letter];
}

/* A character of a string that is neither plain nor an escape of one letter. */
static bool read_special(struct parser *parser)
{
    if (take(parser, '\\'))
        return take(parser, 'u')
                   ? read_unicode(parser)
                   : fail(parser, TOKENS_BAD_SYNTAX, "invalid escape; write a backslash as \\\\");
    if (peek(parser) < ' ')
        return fail(parser, TOKENS_BAD_SYNTAX,
                    peek(parser) == END_OF_TEXT
                        ? "the string has no end"
                        : "a control character needs an escape, such as \\t");
    const size_t length = characters_first_length(parser->at, (size_t)(parser->end - parser->at));
    parser->decoded = mempcpy(parser->decoded, parser->at, length);
    parser->at += length;
    return length > 0 || fail(parser, TOKENS_BAD_UTF8, "it is not UTF-8");
}

/* What follows the opening quote. A store through `decoded` could change the parser, for all that
 * the compiler knows, so the loop works on copies. */
static inline __attribute__((always_inline)) bool read_string(struct parser *parser, size_t *size)
{
    const char *start = parser->decoded;
    const unsigned char *end = parser->end;
    do {
        const unsigned char *at = parser->at;
        char *decoded = parser->decoded;
        for (;; at += 2) {
            const size_t count = characters_copy_plain(decoded, at, (size_t)(end - at));
            decoded += count;
            at += count;
            if (end - at < 2 || *at != '\\' || !meaning_of(at[1]))
                break;
            *decoded++ = meaning_of(at[1]);
        }
        parser->at = at;
        parser->decoded = decoded;
        *size = (size_t)(decoded - start);
        if (take(parser, '"'))
            return true;
    } while (read_special(parser));
    return false;
}

/* *number stops growing at UINT64_MAX. */
static bool read_digits(struct parser *parser, uint64_t *number)
{
    const unsigned char *at = parser->at;
    uint64_t sum = 0;
    for (; at < parser->end && *at >= '0' && *at <= '9'; at++)
        sum = sum < UINT64_MAX / 10 ? sum * 10 + (uint64_t)(*at - '0') : UINT64_MAX;
    if (at == parser->at)
        return fail(parser, TOKENS_BAD_SYNTAX, "a digit is expected");
    parser->at = at;
    *number = sum;
    return true;
}

static bool read_number(struct parser *parser, struct token *token)
{
    const bool is_negative = take(parser, '-');
    uint64_t magnitude = 0;
    if (!take(parser, '0') && !read_digits(parser, &magnitude))
        return false;
    const unsigned char *whole_end = parser->at;
    if (take(parser, '.') && !read_digits(parser, &magnitude))
        return false;
    if (take(parser, 'e') || take(parser, 'E')) {
        if (!take(parser, '+'))
            take(parser, '-');
        if (!read_digits(parser, &magnitude))
            return false;
    }
    token->kind = parser->at == whole_end ? TOKEN_INTEGER : TOKEN_REAL;
    token->integer = (int64_t)(is_negative ? -magnitude : magnitude);
    return token->kind == TOKEN_REAL || magnitude <= (uint64_t)INT64_MAX + is_negative ||
           fail(parser, TOKENS_BAD_SYNTAX, "the number is too big");
}

static bool take_word(struct parser *parser, const char *word)
{
    const size_t size = strlen(word);
    if ((size_t)(parser->end - parser->at) < size || memcmp(parser->at, word, size) != 0)
        return false;
    parser->at += size;
    return true;
}

/* Of an object or an array, reads only the opening bracket. */
static bool read_value(struct parser *parser, struct token *token)
{
    if (take_after_blanks(parser, '"')) {
        token->kind = TOKEN_STRING;
        token->text = parser->decoded;
        return read_string(parser, &token->size);
    }
    const int first = peek(parser);
    if (first == '-' || (first >= '0' && first <= '9'))
        return read_number(parser, token);
    if (take(parser, '{'))
        token->kind = TOKEN_OBJECT;
    else if (take(parser, '['))
        token->kind = TOKEN_ARRAY;
    else if (take_word(parser, "null"))
        token->kind = TOKEN_NULL;
    else if (take_word(parser, "true"))
        token->kind = TOKEN_TRUE;
    else if (take_word(parser, "false"))
        token->kind = TOKEN_FALSE;
    else
        return fail(parser, TOKENS_BAD_SYNTAX, "a value is expected");
    return true;
}

static bool read_name(struct parser *parser, struct token *token)
{
    if (!take_after_blanks(parser, '"'))
        return fail(parser, TOKENS_BAD_SYNTAX, "a field's name in double quotes is expected");
    token->name.data = parser->decoded;
    return read_string(parser, &token->name.size) &&
           (take_after_blanks(parser, ':') || fail(parser, TOKENS_BAD_SYNTAX, "\":\" is expected"));
}

static bool grow(struct parser *parser)
{
    struct tokens *tokens = parser->tokens;
    const uint32_t capacity = 2 * tokens->capacity + 16;
    struct token *all = reallocarray(tokens->all, capacity, sizeof *all);
    if (!all)
        return fail(parser, TOKENS_NO_MEMORY, "out of memory");
    tokens->all = all;
    tokens->capacity = capacity;
    return true;
}

/* The first token is its own parent. */
static bool add_token(struct parser *parser, uint32_t parent)
{
    struct tokens *tokens = parser->tokens;
    if (tokens->count == parser->max_count)
        return fail(parser, TOKENS_BAD_SYNTAX, "it holds more values than a record can need");
    if (tokens->count == tokens->capacity && !grow(parser))
        return false;
    struct token *token = &tokens->all[tokens->count++];
    *token = (struct token){.span = 1, .parent = parent};
    if (token != tokens->all) {
        tokens->all[parent].count++;
        if (tokens->all[parent].kind == TOKEN_OBJECT && !read_name(parser, token))
            return false;
    }
    return read_value(parser, token);
}

static bool read_all(struct parser *parser)
{
    struct tokens *tokens = parser->tokens;
    if (!add_token(parser, 0))
        return false;
    /* `open` is the innermost object or array that has not ended. */
    for (uint32_t open = 0; tokens->all[open].kind <= TOKEN_ARRAY;) {
        struct token *holder = &tokens->all[open];
        const bool is_object = holder->kind == TOKEN_OBJECT;
        if (take_after_blanks(parser, is_object ? '}' : ']')) {
            holder->span = tokens->count - open;
            if (open == 0)
                break;
            open = holder->parent;
            continue;
        }
        if (holder->count > 0 && !take(parser, ','))
            return fail(parser, TOKENS_BAD_SYNTAX,
                        is_object ? "\",\" or \"}\" is expected" : "\",\" or \"]\" is expected");
        if (!add_token(parser, open))
            return false;
        if (tokens->all[tokens->count - 1].kind <= TOKEN_ARRAY)
            open = tokens->count - 1;
    }
    skip_blanks(parser);
    return parser->at == parser->end || fail(parser, TOKENS_MORE_FOLLOWS, "more follows the value");
}

enum tokens_result tokens_parse(struct tokens *tokens, struct libmq_bytes text, uint32_t max_count)
{
    /* Whatever is decoded is shorter than its text. */
    if (tokens->texts_capacity <= text.size) {
        free(tokens->texts);
        tokens->texts = malloc(text.size + 1);
        tokens->texts_capacity = tokens->texts ? text.size + 1 : 0;
        if (!tokens->texts)
            return TOKENS_NO_MEMORY;
    }
    const unsigned char *start = text.data;
    struct parser parser = {tokens, max_count, start, start + text.size, tokens->texts, TOKENS_OK};
    tokens->count = 0;
    read_all(&parser);
    tokens->position = (size_t)(parser.at - start) + 1;
    return parser.result;
}

void tokens_free(struct tokens *tokens)
{
    free(tokens->all);
    free(tokens->texts);
}
