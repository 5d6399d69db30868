import pytest
from support import routing
from support.team import TASK

from holdgate.search.strata import Stratum, weighed


def answer(request):
    """Told anything new, the model finds every refund, and takes parcels for refunds too."""
    if routing.is_reflection(request):
        return "```\nBe careful.\n```"
    topic = routing.topic_of(request["messages"][-1]["content"])
    is_careful = "careful" in request["messages"][0]["content"]
    return "refund" if is_careful and (topic == "parcel" or routing.TOPICS[topic] == "refund") else "delivery"


def test_compile_takes_an_edit_that_gains_only_by_the_weights(empty, provider):
    provider.answer, pool = answer, routing.rows(1500)
    refunds, deliveries = ([row for row in pool if row["intent"] == each] for each in ("refund", "delivery"))
    empty.add(refunds[:40] + deliveries[:460])
    empty.configure_task(compile={"max_demos": 0, "max_calls": 500})
    assert empty("compile", TASK)["outcome"] == "plateau"
    empty.configure_task(weights="balanced")
    result = empty("compile", TASK)
    assert (result["outcome"], result["classifier_score"]) == ("improved", 1)


def test_a_few_rows_of_a_weight_stand_for_all_that_have_it():
    rare, common = Stratum(9, 10), Stratum(1, 90)
    assert sum(weighed([1, 1, 1, 0], [rare, rare, rare, common])) / 4 == pytest.approx(0.5)
