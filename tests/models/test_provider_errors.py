"""Whose fault an error is: the row's, which is then refused, or the provider's, which is tried again."""

import pytest
from support.provider import Raw


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "context deadline exceeded"),
        (400, "Post http://backend: context canceled"),
        (400, "The request took too long"),
        (400, "The content filter timed out"),
        (400, "The moderation service is unavailable"),
        (400, "Retry policy exhausted"),
        (400, "No route matches the load-balancing policy"),
        (400, "upstream connect error in filter chain"),
        (422, "The model is overloaded"),
        (403, "moderation: connection reset by peer"),
    ],
)
def test_a_proxys_own_trouble_is_tried_again(ask, provider, status, message):
    answers = iter([Raw(status, {"error": {"message": message}}), "fine"])
    provider.answer = lambda request: next(answers)
    assert ask("a")[0].text == "fine"


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens",
        "upstream error: prompt is too long: 210000 tokens > 200000 maximum",
        "Input is too long for requested model.",
        "the request exceeds the available context size, try increasing it",
        "Output blocked by content filtering policy",
        "The response was filtered due to the prompt triggering Azure OpenAI's content management policy. Please retry",
        "Your prompt was flagged as potentially violating our usage policy. Please try again with a different prompt",
        "Your request was rejected as a result of our safety system",
    ],
)
def test_a_row_that_is_too_long_or_filtered_is_refused_at_once(ask, provider, message):
    provider.answer = lambda request: Raw(400, {"error": {"message": message}})
    assert (ask("a")[0].ending, len(provider.requests)) == ("refused", 1)
