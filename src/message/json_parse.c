#include "message/json.h"

#include "base/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define HOT [[gnu::always_inline]] static inline

/* Each scan_ function takes the first byte of something and gives the byte after it, or NULL with the problem set. */
typedef struct scanner {
    const char *start, *end;
    const char *problem, *problem_at;
    bool escaped; /* Set by a string that has an escape. */
    txf_json *json;
    size_t capacity;
    txf_arena *arena;
} scanner;

[[gnu::cold]] static const char *refuse(scanner *s, const char *at, const char *problem) {
    s->problem = at == s->end ? "it ends too soon" : problem;
    s->problem_at = at;
    return NULL;
}

HOT char peek(const scanner *s, const char *at) {
    return (char)(at < s->end ? *at : '\0');
}

HOT const char *skip_space(const scanner *s, const char *at) {
    while (at < s->end && __builtin_expect((unsigned char)*at <= ' ', 0) &&
           (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* Skips printable ASCII other than a quote or a backslash. */
HOT const char *skip_plain(const char *at, const char *end) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i chunk = _mm_loadu_si128((const __m128i *)at);
        __m128i special =
            _mm_or_si128(_mm_cmpeq_epi8(chunk, _mm_set1_epi8('"')), _mm_cmpeq_epi8(chunk, _mm_set1_epi8('\\')));
        /* The comparison is signed, so it finds the bytes above 127 too. */
        int found = _mm_movemask_epi8(_mm_or_si128(special, _mm_cmplt_epi8(chunk, _mm_set1_epi8(' '))));
        if (found)
            return at + __builtin_ctz((unsigned)found);
    }
#endif
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static const char *scan_escape(scanner *s, const char *at) {
    s->escaped = true;
    char kind = peek(s, ++at);
    if (kind && strchr("\"\\/bfnrt", kind))
        return at + 1;
    if (kind != 'u')
        return refuse(s, at, "a string has an unknown escape");
    for (int i = 0; i < 4; i++)
        if (txf_hex_digit(peek(s, ++at)) < 0)
            return refuse(s, at, "\\u needs four hexadecimal digits");
    return at + 1;
}

static const char *scan_unusual_character(scanner *s, const char *at) {
    if (peek(s, at) == '\\')
        return scan_escape(s, at);
    if ((unsigned char)peek(s, at) < ' ')
        return refuse(s, at, "a string has a control character");
    size_t length = txf_utf8_length(txf_bytes_between(at, s->end));
    return length ? at + length : refuse(s, at, "a string is not UTF-8");
}

static const char *scan_rest_of_string(scanner *s, const char *at) {
    while (at && peek(s, at) != '"') {
        at = scan_unusual_character(s, at);
        at = at ? skip_plain(at, s->end) : NULL;
    }
    return at ? at + 1 : NULL;
}

HOT const char *scan_string(scanner *s, const char *at) {
    at = skip_plain(at + 1, s->end);
    return __builtin_expect(peek(s, at) == '"', 1) ? at + 1 : scan_rest_of_string(s, at);
}

HOT const char *scan_digits(scanner *s, const char *at) {
    if (!txf_is_digit(peek(s, at)))
        return refuse(s, at, "a digit is expected");
    while (txf_is_digit(peek(s, at)))
        at++;
    return at;
}

HOT const char *scan_number(scanner *s, const char *at) {
    at += *at == '-';
    at = peek(s, at) == '0' ? at + 1 : scan_digits(s, at);
    if (at && peek(s, at) == '.')
        at = scan_digits(s, at + 1);
    if (at && (peek(s, at) | 0x20) == 'e') {
        char sign = peek(s, ++at);
        at = scan_digits(s, at + (sign == '+' || sign == '-'));
    }
    return at;
}

static const char *scan_word(scanner *s, const char *at) {
    txf_bytes word = txf_bytes_of(peek(s, at) == 't' ? "true" : peek(s, at) == 'f' ? "false" : "null");
    return txf_bytes_start_with(txf_bytes_between(at, s->end), word) ? at + word.size
                                                                     : refuse(s, at, "a value is expected");
}

static const char *scan_container(scanner *s, const char *at, int depth);

HOT const char *scan_value(scanner *s, const char *at, int depth) {
    char first = peek(s, at);
    if (first == '"')
        return scan_string(s, at);
    if (txf_is_digit(first) || first == '-')
        return scan_number(s, at);
    return first == '{' || first == '[' ? scan_container(s, at, depth + 1) : scan_word(s, at);
}

HOT txf_json_member *add_member(scanner *s) {
    txf_json *json = s->json;
    if (json->count == s->capacity) {
        s->capacity = s->capacity ? s->capacity * 2 : 16;
        txf_json_member *larger = txf_arena_take(s->arena, s->capacity * sizeof *larger);
        if (json->count)
            memcpy(larger, json->members, json->count * sizeof *larger);
        json->members = larger;
    }
    return &json->members[json->count++];
}

HOT const char *scan_name(scanner *s, const char *at, txf_json_member *member) {
    if (peek(s, at) != '"')
        return refuse(s, at, "a quoted name is expected");
    s->escaped = false;
    const char *end = scan_string(s, at);
    if (!end)
        return NULL;
    member->name = (uint32_t)(at + 1 - s->start);
    member->name_size = (uint32_t)(end - at - 2);
    member->name_escaped = s->escaped;
    end = skip_space(s, end);
    return peek(s, end) == ':' ? skip_space(s, end + 1) : refuse(s, end, "a colon is expected");
}

HOT const char *scan_member_value(scanner *s, const char *at, int depth, txf_json_member *member) {
    s->escaped = false;
    const char *end = scan_value(s, at, depth);
    if (!end)
        return NULL;
    member->value = (uint32_t)(at - s->start);
    member->value_size = (uint32_t)(end - at);
    member->value_escaped = s->escaped;
    return skip_space(s, end);
}

static const char *scan_container(scanner *s, const char *at, int depth) {
    if (depth > TXF_JSON_MAX_DEPTH)
        return refuse(s, at, "it is nested more than 128 deep");
    bool object = *at == '{';
    char closer = object ? '}' : ']';
    at = skip_space(s, at + 1);
    if (peek(s, at) == closer)
        return at + 1;
    for (;; at = skip_space(s, at + 1)) {
        txf_json_member member = {0};
        if (object)
            at = scan_name(s, at, &member);
        if (at)
            at = scan_member_value(s, at, depth, &member);
        if (!at)
            return NULL;
        if (depth == 1)
            *add_member(s) = member;
        if (peek(s, at) == closer)
            return at + 1;
        if (peek(s, at) != ',')
            return refuse(s, at, object ? "a comma or } is expected" : "a comma or ] is expected");
    }
}

txf_status txf_json_parse(txf_json *out, txf_bytes text, txf_arena *arena, txf_error *error) {
    *out = (txf_json){.text = text};
    if (text.size == 0 || text.size > INT32_MAX)
        return txf_fail_coded(error, TXF_INVALID, "malformed", "malformed JSON: it is %s",
                              text.size ? "larger than 2 GB" : "empty");
    scanner s = {
        .start = text.data, .problem_at = text.data, .end = text.data + text.size, .json = out, .arena = arena};
    const char *at = scan_member_value(&s, skip_space(&s, txf_without_bom(text).data), 0, &out->whole);
    if (at == s.end)
        return TXF_OK;
    if (at)
        refuse(&s, at, "something follows the value");
    return txf_fail_coded(error, TXF_INVALID, "malformed", "malformed JSON at byte %td: %s",
                          s.problem_at - text.data + 1, s.problem);
}

txf_json txf_json_open(txf_value container, txf_arena *arena) {
    txf_json json;
    txf_error error;
    txf_status status = txf_json_parse(&json, container.text, arena, &error);
    TXF_CHECK(status == TXF_OK);
    return json;
}
