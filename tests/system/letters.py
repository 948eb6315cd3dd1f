"""Reads dead letters."""


def header(record, name):
    return dict(record.headers())[name]


def code_of(letter):
    return header(letter, "kafka_dlt-exception-cause-fqcn").decode()


def cause_of(letter):
    return header(letter, "kafka_dlt-exception-message").decode()


def offset_of(letter):
    return int.from_bytes(header(letter, "kafka_dlt-original-offset"))
