#include "api/texts.h"

#include <stdio.h>

enum { MOST_TEXTS = 4096 };

void txf_texts_init(txf_texts *texts) {
    pthread_mutex_init(&texts->mutex, NULL);
}

void txf_texts_free(txf_texts *texts) {
    txf_map_free(&texts->by_text);
    txf_arena_free(&texts->arena);
    pthread_mutex_destroy(&texts->mutex);
}

static txf_status add(txf_texts *texts, const char *text, txf_compiler *compile, const txf_compiled **out,
                      txf_error *error) {
    if (texts->by_text.count == MOST_TEXTS) {
        txf_error_set(error, TXF_INVALID, "", "the program has used more than %d different statements or paths",
                      MOST_TEXTS);
        return txf_error_hint(error, "Pass values as parameters.");
    }
    txf_arena trial = {0}; /* A text that is refused, however often, keeps no memory. */
    txf_compiled compiled = {0};
    txf_status status = compile(text, &trial, &compiled.form, error);
    txf_arena_free(&trial);
    TXF_RETURN_ON_ERROR(status);
    compiled.text = txf_arena_text(&texts->arena, txf_bytes_of(text));
    compile(compiled.text, &texts->arena, &compiled.form, error);
    txf_compiled *kept = txf_arena_clone(&texts->arena, &compiled, sizeof compiled);
    txf_map_put(&texts->by_text, txf_bytes_of(kept->text), kept);
    *out = kept;
    return TXF_OK;
}

txf_status txf_texts_find(txf_texts *texts, const char *text, txf_compiler *compile, const void **form,
                          txf_error *error) {
    if (!text)
        return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE, "a statement or a path is NULL");
    const txf_compiled *_Atomic *recent = &texts->recent[(uintptr_t)text % TXF_COUNT(texts->recent)];
    const txf_compiled *found = *recent;
    if (!found || strcmp(found->text, text) != 0) {
        pthread_mutex_lock(&texts->mutex);
        found = txf_map_get(&texts->by_text, txf_bytes_of(text));
        if (!found)
            add(texts, text, compile, &found, error);
        pthread_mutex_unlock(&texts->mutex);
        *recent = found;
    }
    if (!found) {
        snprintf(error->code, sizeof error->code, TXF_MISUSE);
        return TXF_INVALID;
    }
    *form = found->form;
    return TXF_OK;
}
