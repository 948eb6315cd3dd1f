#include "cli/command.h"

#include <errno.h>
#include <sys/stat.h>

static const char project[] =
    "# An order service that needs no server. To move it to PostgreSQL and Kafka, change only `resources`:\n"
    "# give shop `type: postgres` and a `url`, and add one of `type: kafka` with `brokers` and `create_topics: true`.\n"
    "\n"
    "listen: ${LISTEN:-127.0.0.1:8080}\n"
    "\n"
    "resources:\n"
    "  shop:\n"
    "    type: sqlite\n"
    "    path: shop.db\n"
    "    schema: |\n"
    "      CREATE TABLE IF NOT EXISTS orders (id bigint PRIMARY KEY, amount numeric NOT NULL);\n"
    "      CREATE TABLE IF NOT EXISTS invoices (order_id bigint NOT NULL, amount numeric NOT NULL);\n"
    "\n"
    "flows:\n"
    "  place-order:  # The row and the event commit together, and the reply follows the commit.\n"
    "    input:\n"
    "      http: POST /orders\n"
    "    steps:\n"
    "      - if: type(body.amount) ~= \"number\" or body.amount <= 0\n"
    "        then:\n"
    "          - throw: amount must be a positive number\n"
    "            status: 400\n"
    "      - sql: INSERT INTO orders (id, amount) VALUES (:body.id, :body.amount)\n"
    "      - send: orders\n"
    "        key: body.id\n"
    "      - reply: 201\n"
    "        value: body\n"
    "\n"
    "  billing:  # Each order is invoiced once, whatever crashes.\n"
    "    input:\n"
    "      receive: orders\n"
    "    steps:\n"
    "      - sql: INSERT INTO invoices (order_id, amount) VALUES (:body.id, :body.amount)\n"
    "      - send: invoices\n";

static txf_status run(txf_app *, const cli_arguments *arguments, txf_error *error) {
    const char *directory = arguments->operands[0];
    char path[512];
    snprintf(path, sizeof path, "%.490s%sflow.yaml", directory ? directory : "", directory ? "/" : "");
    FILE *file = directory && mkdir(directory, 0777) && errno != EEXIST ? NULL : fopen(path, "wx");
    bool written = file && fputs(project, file) >= 0;
    if (!file || fclose(file) || !written) {
        snprintf(error->message, sizeof error->message, "could not create %s: %m", path);
        return error->status = TXF_FAILED;
    }
    printf("Wrote %s. Run it, and then in another terminal place an order and see its invoice:\n\n"
           "  txflow run %s\n"
           "  curl -d '{\"id\": 1, \"amount\": 25}' http://127.0.0.1:8080/orders\n"
           "  txflow tail %s shop invoices\n",
           path, path, path);
    return TXF_OK;
}

const cli_command cli_init = {
    .name = "init",
    .synopsis = "[DIRECTORY]",
    .summary = "Write flow.yaml: a working order service on SQLite.",
    .examples = "txflow init shop && txflow run shop/flow.yaml",
    .operands = 1,
    .has_no_file = true,
    .options = "",
    .run = run,
};
