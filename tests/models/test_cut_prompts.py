"""A server that silently cuts a long prompt gives no score."""

import pytest
from support import routing
from support.provider import completion
from support.team import TASK

from holdgate.models.reply import ProviderError

SENTENCE = "The parcel that you asked about has not left our warehouse yet. "


def with_context(limit, characters_a_token=4):
    def answer(request):
        length = sum(len(message["content"]) for message in request["messages"])
        return completion("refund", tokens=(min(int(length / characters_a_token), limit), 1))

    return answer


def test_the_gate_is_invalid_and_says_what_to_set(team, provider):
    team.configure_task(freedom="free")
    provider.answer = with_context(2048)
    team.propose(SENTENCE * 400 + routing.FULL_PROMPT)
    verdict = team("gate", TASK, expect=3)
    assert (verdict["verdict"], "OLLAMA_CONTEXT_LENGTH" in verdict["reason"]) == ("invalid", True)


def test_a_small_cut_shows_in_a_count_that_is_stuck(ask, provider):
    provider.answer = with_context(2048)
    with pytest.raises(ProviderError, match="read only 2,048 tokens"):
        ask([SENTENCE * count for count in (130, 135, 140)])


@pytest.mark.parametrize(
    ("piece", "characters_a_token"), [(SENTENCE, 5), (" " * 40 + "x\n", 14), ("-" * 80 + "\n", 40), ("日本語", 1.5)]
)
def test_a_prompt_that_is_read_whole_is_not_suspected(ask, provider, piece, characters_a_token):
    provider.answer = with_context(10**6, characters_a_token)
    around_a_round_count = int(2048 * characters_a_token / len(piece))
    assert len(ask([piece * (around_a_round_count + more) for more in range(-12, 12)], concurrency=1)) == 24
