#include "findings.h"

#include "document.h"
#include "escape.h"

size_t findings_count_damage(const struct libmq_finding *findings)
{
    size_t count = 0;
    for (const struct libmq_finding *each = findings; each; each = each->next)
        count += each->damage;
    return count;
}

void findings_print(const struct libmq_finding *findings)
{
    for (const struct libmq_finding *each = findings; each; each = each->next) {
        printf("%s: ", each->damage ? "damage" : "note");
        escape(stdout, each->message, ESCAPE_CONTROLS);
        putchar('\n');
    }
}

static const char *name_of(enum libmq_finding_kind kind)
{
    switch (kind) {
    case LIBMQ_FOUND_UNCLEAN_STOP:
        return "unclean_stop";
    case LIBMQ_FOUND_TORN_TAIL:
        return "torn_tail";
    case LIBMQ_FOUND_LOST_RECORDS:
        return "lost_records";
    case LIBMQ_FOUND_BAD_METADATA:
        return "bad_metadata";
    case LIBMQ_FOUND_UNAVAILABLE:
        return "unavailable";
    case LIBMQ_FOUND_STRAY:
        return "stray";
    case LIBMQ_FOUND_REWOUND:
        return "rewound";
    case LIBMQ_FOUND_UNFINISHED_CHANGE:
        return "unfinished_change";
    case LIBMQ_FOUND_TRANSACTION:
        return "transaction";
    }
    return "other";
}

static json_t *describe(const struct libmq_finding *finding)
{
    /* clang-format off */
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:o, s:I, s:o, s:o, s:o}",
                     "kind", name_of(finding->kind),
                     "damage", finding->damage,
                     "topic", document_name(finding->topic),
                     "partition", document_number(finding->partition),
                     "file", document_name(finding->file),
                     "position", document_number(finding->position),
                     "bytes", (json_int_t)finding->bytes,
                     "first_offset", document_number(finding->first_offset),
                     "end_offset", document_number(finding->end_offset),
                     "message", document_message(finding->message));
    /* clang-format on */
}

enum status findings_print_json(const char *store, const struct libmq_finding *findings)
{
    json_t *list = json_array();
    for (const struct libmq_finding *each = findings; each; each = each->next)
        list = document_append(list, describe(each));
    json_t *result = json_pack("{s:o, s:b, s:o}", "store", document_path(store), "damage",
                               findings_count_damage(findings) > 0, "findings", list);
    return document_print("", result, "\n");
}
