"""No limit is added without a test of its edge."""

import re
from pathlib import Path

from faults.test_time_limits import CASES

from blackboard.settings import Settings

TESTS = Path(__file__).parents[1]
SIZES = "each_limit_at_its_edge_and_far_above"
PULLING = "a_short_request_cannot_pull_in_or_write_out_without_bound"
FLOOD = "a_flood_of_writes_is_refused_to_the_flooder_alone"
TRIED_BY = {
    **dict.fromkeys(["max_value_bytes", "max_key_bytes", "max_nesting", "max_writes", "max_wait"], SIZES),
    **dict.fromkeys(["max_request_bytes", "max_tuple_fields", "max_steps", "max_message_bytes"], SIZES),
    **dict.fromkeys(["page_bytes", "cache_bytes", "max_read_bytes", "max_write_bytes"], PULLING),
    **dict.fromkeys(["max_queued_writes", "max_buffered_bytes"], FLOOD),
    **dict.fromkeys((case.__name__ for case in CASES), "it_runs_out_on_time"),
    "max_file_bytes": "a_file_at_its_edge_and_far_above",
    "max_connections": "many_parked_polls_of_one_agent_leave_room_for_others",
    "client_timeout": "silence_and_trickles_are_ended",
    "database_timeout": "a_node_refuses_while_its_database_is_away_and_recovers_alone",
    "tuple_failures": "a_tuple_that_keeps_failing_goes_to_the_person_who_put_it",
    "tuple_releases": "a_tuple_that_keeps_failing_goes_to_the_person_who_put_it",
    "schema_seconds": "a_costly_schema_is_cut_off_and_holds_up_no_other_write",
    "audited_refusals": "refusals_past_those_recorded_are_counted",
    "worker_patience": "a_question_that_kills_its_worker_is_given_up",
    "opinion_burst": "opinions_come_in_a_burst_and_then_at_a_rate",
    "opinions_per_minute": "opinions_come_in_a_burst_and_then_at_a_rate",
    "space_opinions_per_minute": "opinions_in_a_whole_space",
    "questions_per_minute": "an_agent_may_ask_only_so_often",
    "session_rounds": "new_evidence_earns_a_reply_until_the_rounds_are_spent",
    "session_tokens": "a_sessions_tokens",
    "max_reopenings": "evidence_that_keeps_changing_ends_with_a_person",
    "ideas_each": "ideas_of_one_person",
    "step_retries": "retries_back_off_and_then_a_person_is_asked",
    "breaker_failures": "the_breaker_opens_after_more_than_five_failures_and_probes",
    "breaker_seconds": "the_breaker_opens_after_more_than_five_failures_and_probes",
    "max_hops": "a_chain_of_messages_stops_at_ten",
    "mcp_wait": "a_long_wait_ends_as_still_open_and_a_later_call_gets_the_result",
    "max_hooks": "webhooks_receivers_and_channels_of_one_person",
    "webhook_timeout": "a_receiver_that_never_answers_is_given_up_on",
    "delivery_takeover": "one_of_several_nodes_sends_and_another_takes_over",
}
# Places, weights and pauses: nothing is refused or ended by them.
NOT_LIMITS = {"files", "route_capability", "route_queue", "route_pass_rate", "pass_rate_half_life"}
NOT_LIMITS |= {"default_wait", "retry_seconds", "notice_seconds", "unindexed_events"}
NOT_LIMITS |= {"delivery_retry_seconds", "delivery_longest_pause"}


def source_of_tests():
    return "".join(path.read_text("utf-8") for path in TESTS.rglob("test_*.py"))


def test_each_setting_that_is_a_limit_names_a_test_that_exists():
    assert {*TRIED_BY, *NOT_LIMITS} == set(Settings.__struct_fields__)
    assert set(TRIED_BY.values()) - set(re.findall(r"def test_(\w+)", source_of_tests())) == set()


def test_each_refusal_that_the_manual_promises_is_met_by_a_test():
    page = (TESTS.parent / "docs" / "limits.md").read_text("utf-8")
    codes, source = re.findall(r"[45]\d\d\s`(\w+)`", page), source_of_tests()
    assert len(codes) > 20 and [code for code in codes if f'"{code}"' not in source] == []
