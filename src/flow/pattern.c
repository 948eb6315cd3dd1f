#include "flow/pattern.h"

#include <ctype.h>

enum { MOST_CAPTURES = 32, DEEPEST = 200 }; /* Lua's own limits. It reports a pattern that passes them. */

typedef struct search {
    const char *start, *end, *pattern_end;
    uint64_t steps, most;
    struct {
        const char *from, *to;
    } captures[MOST_CAPTURES];
    int capture_count;
} search;

static bool in_class(unsigned char c, char class) {
    static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, isgraph, islower,
                                        ispunct, isspace, isupper, isalnum, isxdigit};
    static const char letters[] = "acdglpsuwx";
    const char *found = isalpha((unsigned char)class) ? strchr(letters, class | 0x20) : NULL;
    return found ? (tests[found - letters](c) != 0) == (*found == class) : c == (unsigned char)class;
}

/* The end of the pattern's one-character item at `p`. */
static const char *item_end(const search *s, const char *p) {
    if (*p != '[')
        return p + (*p == '%' && p + 1 < s->pattern_end ? 2 : 1);
    p += p + 1 < s->pattern_end && p[1] == '^' ? 2 : 1;
    while (p < s->pattern_end) {
        p += *p == '%' && p + 1 < s->pattern_end ? 2 : 1;
        if (p < s->pattern_end && *p == ']')
            return p + 1;
    }
    return s->pattern_end;
}

static bool item_takes(search *s, const char *p, const char *end, unsigned char c) {
    s->steps += (uint64_t)(end - p + 3) / 4;
    if (*p != '[')
        return *p == '.' || (end - p == 2 ? in_class(c, p[1]) : c == (unsigned char)*p);
    p++;
    bool negated = p < end && *p == '^';
    for (p += negated; p < end - 1; p++) {
        bool escape = *p == '%';
        bool range = !escape && p[1] == '-' && p + 2 < end - 1;
        if (escape ? in_class(c, p[1]) : c >= (unsigned char)p[0] && c <= (unsigned char)p[range ? 2 : 0])
            return !negated;
        p += escape ? 1 : range ? 2 : 0;
    }
    return negated;
}

static const char *walk(search *s, const char *at, const char *p, int depth);

static const char *walk_capture(search *s, const char *at, const char *p, int depth) {
    int open = s->capture_count - 1;
    while (*p == ')' && open >= 0 && s->captures[open].to)
        open--;
    if (*p == ')' ? open < 0 : ++open == MOST_CAPTURES)
        return at;
    s->capture_count += *p == '(';
    s->captures[open].from = *p == '(' ? at : s->captures[open].from;
    s->captures[open].to = *p == '(' ? NULL : at;
    const char *end = walk(s, at, p + 1, depth + 1);
    s->captures[open].to = NULL;
    s->capture_count -= *p == '(';
    return end;
}

static const char *walk_repeat(search *s, const char *at, const char *p, const char *quantifier, int depth) {
    const char *last = at;
    const char *limit = *quantifier == '?' && at < s->end ? at + 1 : s->end;
    if (*quantifier == '-') {
        for (;; last++) {
            const char *end = walk(s, last, quantifier + 1, depth + 1);
            if (end || last == limit || !item_takes(s, p, quantifier, (unsigned char)*last))
                return end;
        }
    }
    while (last < limit && item_takes(s, p, quantifier, (unsigned char)*last))
        last++;
    for (ptrdiff_t taken = last - at; taken >= (*quantifier == '+'); taken--) {
        const char *end = walk(s, at + taken, quantifier + 1, depth + 1);
        if (end)
            return end;
    }
    return NULL;
}

/* %b, %f and %1. Moves *p past it, and gives where the subject goes on, or NULL. */
static const char *take_special(search *s, const char *at, const char **p) {
    const char *item = *p;
    if (item[1] == 'f') {
        *p = item_end(s, item + 2);
        bool inside = item_takes(s, item + 2, *p, at < s->end ? (unsigned char)*at : 0);
        return inside && !item_takes(s, item + 2, *p, at > s->start ? (unsigned char)at[-1] : 0) ? at : NULL;
    }
    if (item[1] == 'b') {
        *p += 4;
        if (at == s->end || *at != item[2])
            return NULL;
        for (size_t open = 1; ++at < s->end; s->steps++) {
            if (*at == item[3] && --open == 0)
                return at + 1;
            open += *at == item[2] && *at != item[3];
        }
        return NULL;
    }
    *p += 2;
    int capture = item[1] - '1';
    if (capture < 0 || capture >= s->capture_count || !s->captures[capture].to)
        return at;
    txf_bytes text = txf_bytes_between(s->captures[capture].from, s->captures[capture].to);
    s->steps += text.size / 16;
    return txf_bytes_start_with(txf_bytes_between(at, s->end), text) ? at + text.size : NULL;
}

/* Gives the end of the match, or NULL. Running out of steps counts as a match, which ends the search. */
static const char *walk(search *s, const char *at, const char *p, int depth) {
    while (at && ++s->steps <= s->most && p < s->pattern_end && depth <= DEEPEST) {
        ptrdiff_t left = s->pattern_end - p;
        if (*p == '(' || *p == ')')
            return walk_capture(s, at, p, depth);
        if (*p == '$' && left == 1)
            return at == s->end ? at : NULL;
        if (*p == '%' && left >= 2 && (isdigit((unsigned char)p[1]) || ((p[1] == 'b' || p[1] == 'f') && left >= 4))) {
            at = take_special(s, at, &p);
            continue;
        }
        const char *end = item_end(s, p);
        if (end < s->pattern_end && *end && strchr("*+-?", *end))
            return walk_repeat(s, at, p, end, depth);
        at = at < s->end && item_takes(s, p, end, (unsigned char)*at) ? at + 1 : NULL;
        p = end;
    }
    return at;
}

uint64_t txf_pattern_cost(txf_bytes subject, txf_bytes pattern, bool all, uint64_t most) {
    search s = {subject.data, subject.data + subject.size, pattern.data + pattern.size, .most = most};
    bool anchored = pattern.size && pattern.data[0] == '^';
    for (const char *at = s.start; s.steps <= most;) {
        const char *end = walk(&s, at, pattern.data + anchored, 0);
        if (anchored || (end && !all) || at == s.end)
            break;
        at = end && end > at ? end : at + 1;
    }
    return s.steps;
}
