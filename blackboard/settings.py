"""The server's limits and defaults. What the arbiter weighs by is in the rule file instead."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from blackboard.errors import Problem

KIB = 1024
MIB = 1024 * KIB


def _about(description: str) -> Meta:
    return Meta(gt=0, description=description)


class Settings(Struct, frozen=True, kw_only=True):
    """Each is set by ``serve --set NAME=VALUE`` or by the variable ``BLACKBOARD_NAME``."""

    max_value_bytes: Annotated[int, _about("Largest value."), Meta(le=64 * MIB)] = MIB
    max_key_bytes: Annotated[int, _about("Longest key, in UTF-8."), Meta(le=2 * KIB)] = KIB
    max_nesting: Annotated[int, _about("Deepest nesting of arrays and objects in a value.")] = 64
    max_writes: Annotated[int, _about("Most writes, checks or keys read in one call.")] = 1000
    max_request_bytes: Annotated[int, _about("Largest JSON request body.")] = 16 * MIB
    page_bytes: Annotated[int, _about("A page of entries or events ends after this much.")] = 4 * MIB
    cache_bytes: Annotated[int, _about("Memory for recently used entries.")] = 48 * MIB
    unindexed_events: Annotated[int, _about("Events between rounds of indexing new keys (SQLite).")] = 16_384
    max_queued_writes: Annotated[int, _about("Writes waiting for the disk before 503.")] = 10_000
    max_connections: Annotated[int, _about("Most connections, if the system allows as many files.")] = 20_000
    max_buffered_bytes: Annotated[int, _about("Memory for large requests and unread answers.")] = 128 * MIB
    max_read_bytes: Annotated[int, _about("Largest read of many keys, and largest inbox.")] = 32 * MIB
    max_write_bytes: Annotated[int, _about("Most that one call may create.")] = 64 * MIB
    client_timeout: Annotated[float, _about("Seconds that a client may pause in sending or reading.")] = 60
    database_timeout: Annotated[float, _about("Seconds to wait for PostgreSQL before 503.")] = 10
    default_wait: Annotated[float, _about("Seconds that a watch waits unless told.")] = 25
    max_wait: Annotated[float, _about("Longest wait of a long-poll, in seconds.")] = 300
    default_lease: Annotated[float, _about("Seconds that a lease lasts unless told.")] = 30
    max_tuple_fields: Annotated[int, _about("Most top-level fields of a tuple or template.")] = 128
    tuple_failures: Annotated[int, _about("Errors and lapsed leases that set a tuple aside.")] = 5
    tuple_releases: Annotated[int, _about("Releases without an error that set a tuple aside.")] = 20
    schema_seconds: Annotated[float, _about("Longest check of one write against its schemas.")] = 2
    max_file_bytes: Annotated[int, _about("Largest file.")] = 5 * 1024 * MIB
    files: Annotated[
        str,
        Meta(
            description="Where files go: a folder, or s3://BUCKET/PREFIX. "
            "Empty is DATA/files, or on PostgreSQL the database."
        ),
    ] = ""
    idempotency_seconds: Annotated[float, _about("How long an Idempotency-Key is remembered.")] = 86_400
    audited_refusals: Annotated[
        int, _about("Refusals of one actor recorded in a minute; the rest are counted.")
    ] = 600
    worker_patience: Annotated[float, _about("Seconds that a plugin may block its worker process.")] = 90
    opinion_burst: Annotated[int, _about("Opinions that an agent may give at once on a question.")] = 3
    opinions_per_minute: Annotated[int, _about("Opinions of an agent on a question after that.")] = 6
    space_opinions_per_minute: Annotated[int, _about("Opinions of an agent in a whole space.")] = 120
    questions_per_minute: Annotated[int, _about("Questions that an agent may ask in a space.")] = 600
    session_seconds: Annotated[float, _about("Deadline of a session that sets none.")] = 86_400
    session_rounds: Annotated[int, _about("Rounds on each question of a session that sets none.")] = 3
    session_tokens: Annotated[int, _about("Model tokens of a session that sets no budget.")] = 5_000_000
    rebuttal_seconds: Annotated[float, _about("Longest wait in each round after the first.")] = 120
    mediation_seconds: Annotated[float, _about("Longest wait for the mediator.")] = 120
    max_reopenings: Annotated[int, _about("Times that stale evidence reopens a question for agents.")] = 5
    ideas_each: Annotated[int, _about("Ideas that one agent or person may propose in a session.")] = 10
    max_steps: Annotated[int, _about("Most steps in a task.")] = 20_000
    task_timeout: Annotated[float, _about("Seconds without progress before a task's owner is asked.")] = 300
    step_retries: Annotated[int, Meta(ge=0, description="Retries of a step before it is degraded.")] = 2
    retry_seconds: Annotated[float, _about("Pause before a step's first retry; it then doubles.")] = 1
    breaker_failures: Annotated[int, _about("An agent's breaker opens after more failures in a row.")] = 5
    breaker_seconds: Annotated[float, _about("Seconds before an open breaker lets one step through.")] = 30
    route_capability: Annotated[float, _about("Weight of an agent's confidence in routing.")] = 0.6
    route_queue: Annotated[float, _about("Weight of an agent's free queue in routing.")] = 0.3
    route_pass_rate: Annotated[float, _about("Weight of an agent's recent pass rate in routing.")] = 0.1
    pass_rate_half_life: Annotated[float, _about("Seconds in which an agent's record fades by half.")] = 600
    max_message_bytes: Annotated[int, _about("Largest message body that need not be a reference.")] = 16 * KIB
    message_ttl: Annotated[float, _about("Seconds that a message waits for its recipient.")] = 86_400
    reply_timeout: Annotated[float, _about("Seconds in which a write can count as a reply.")] = 30
    deadlock_seconds: Annotated[float, _about("Seconds before a cycle of waiting agents is broken.")] = 2
    stuck_seconds: Annotated[float, _about("Seconds of waiting for an agent that count as stuck.")] = 60
    login_seconds: Annotated[float, _about("Seconds that a sign-in link lasts.")] = 600
    sign_in_seconds: Annotated[float, _about("Seconds that an unused console sign-in lasts.")] = 30 * 86_400
    invitation_seconds: Annotated[float, _about("Seconds that an invitation lasts.")] = 7 * 86_400
    max_hops: Annotated[int, _about("Longest chain of messages or triggered writes.")] = 10
    mcp_wait: Annotated[float, _about("Longest wait of an MCP tool, in seconds.")] = 24
    notice_seconds: Annotated[float, _about("Seconds of quiet that end a burst of notices.")] = 5
    max_hooks: Annotated[int, _about("Most webhooks, receivers or channels of one person.")] = 100
    webhook_timeout: Annotated[float, _about("Seconds in which a webhook's receiver must answer.")] = 15
    delivery_retry_seconds: Annotated[
        float, _about("Pause after a failed webhook or notice; it doubles.")
    ] = 5
    delivery_longest_pause: Annotated[float, _about("Longest such pause, in seconds.")] = 300
    delivery_takeover: Annotated[float, _about("Seconds before another node sends for a dead one.")] = 15


def read_settings(given: Mapping[str, str]) -> Settings:
    names = Settings.__struct_fields__
    for name in given.keys() - set(names):
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise Problem(400, "bad_setting", f"There is no setting {name}. Did you mean {nearest}?")
    variables = {name: os.environ.get(f"BLACKBOARD_{name.upper()}") for name in names}
    values = {name: value for name, value in variables.items() if value} | dict(given)
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise Problem(400, "bad_setting", f"A setting is wrong: {error}.") from error
