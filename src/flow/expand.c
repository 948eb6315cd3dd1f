#include "flow/loader.h"

#include "base/text.h"

static txf_status read_secret_file(txf_loader *loader, const char *path, txf_bytes *out, txf_error *error) {
    txf_buffer contents = {0};
    txf_status status =
        txf_read_file(&contents, txf_resolve_path(&loader->file->host, path, loader->arena), TXF_MAX_FILE_SIZE, error);
    *out = txf_without_bom(txf_buffer_finish(&contents, loader->arena));
    if (status == TXF_OK && (out->size > TXF_MAX_FILE_SIZE || memchr(out->data, 0, out->size)))
        return txf_fail(error, TXF_INVALID, "\"%s\" is not UTF-8 text of at most 1 MB", path);
    while (out->size && strchr("\r\n", out->data[out->size - 1]))
        out->size--;
    return status;
}

/* `reference` is the whole ${...}. */
static txf_status resolve(txf_loader *loader, const txf_node *node, txf_bytes reference, txf_bytes *out,
                          txf_error *error) {
    char *name = txf_arena_text(loader->arena, (txf_bytes){reference.data + 2, reference.size - 3});
    char *fallback = NULL;
    if (strncmp(name, "file:", 5) == 0) {
        if (read_secret_file(loader, name + 5, out, error))
            return txf_error_place(error, node->place);
    } else {
        char *end = name;
        while (txf_is_name_part(*end))
            end++;
        fallback = strncmp(end, ":-", 2) == 0 ? end + 2 : NULL;
        if (end == name || (*end && !fallback) || (fallback && strstr(fallback, "${")))
            return txf_refuse(error, node, "Write ${NAME}, ${NAME:-default} or ${file:PATH}, or $${ for a literal ${.",
                              "malformed ${...}");
        *end = '\0';
        *out = txf_arena_copy(loader->arena, txf_bytes_of(getenv(name)));
    }
    if (fallback && out->size == 0)
        *out = txf_bytes_of(fallback);
    else if (!out->data)
        return txf_refuse(error, node, "Set it, or give a default as in ${NAME:-default}.",
                          "environment variable %s is not set", name);
    else
        txf_log_keep_secret(&loader->file->host.log, *out,
                            txf_bytes_of(txf_arena_printf(loader->arena, "${%s}", name)));
    return TXF_OK;
}

txf_status txf_expand(txf_loader *loader, const txf_node *node, txf_bytes text, txf_buffer *out, txf_error *error) {
    const char *end = text.data + text.size;
    for (const char *at = text.data; at < end;) {
        txf_bytes rest = txf_bytes_between(at, end);
        if (txf_bytes_start_with(rest, TXF_LITERAL("$${"))) {
            txf_buffer_add_text(out, "${");
            at += 3;
        } else if (txf_bytes_start_with(rest, TXF_LITERAL("${"))) {
            const char *close = memchr(at, '}', rest.size);
            if (!close)
                return txf_refuse(error, node, "Close it with }, or write $${ for a literal ${.", "a ${ is not closed");
            txf_bytes value;
            TXF_RETURN_ON_ERROR(resolve(loader, node, txf_bytes_between(at, close + 1), &value, error));
            txf_buffer_add(out, value);
            at = close + 1;
        } else {
            txf_buffer_add_char(out, *at++);
        }
    }
    return TXF_OK;
}

txf_status txf_load_text(txf_loader *loader, const txf_node *node, const char *what, const char **out,
                         txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_SCALAR, what, error));
    txf_buffer text = {0};
    txf_status status = txf_expand(loader, node, txf_bytes_of(node->text), &text, error);
    *out = txf_buffer_finish(&text, loader->arena).data;
    return status;
}
