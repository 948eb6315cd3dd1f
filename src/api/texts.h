/* A program gives its SQL and its paths as text at every call. Each text is compiled once. Safe on any thread. */
#ifndef TXF_API_TEXTS_H
#define TXF_API_TEXTS_H

#include "base/host.h"
#include "base/map.h"

typedef struct txf_compiled {
    const char *text;
    const void *form;
} txf_compiled;

typedef struct txf_texts {
    const txf_compiled
        *_Atomic recent[509]; /* By the address that the program gave, so that most calls take no lock. */
    pthread_mutex_t mutex;
    txf_map by_text;
    txf_arena arena;
} txf_texts;

/* `text` and `arena` live as long as the form. */
typedef txf_status txf_compiler(const char *text, txf_arena *arena, const void **form, txf_error *error);

void txf_texts_init(txf_texts *texts);
void txf_texts_free(txf_texts *texts);
txf_status txf_texts_find(txf_texts *texts, const char *text, txf_compiler *compile, const void **form,
                          txf_error *error);

#endif
