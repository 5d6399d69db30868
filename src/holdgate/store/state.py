"""A task's state, as a fold over its events. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from holdgate.store.events import (
    Approval,
    Decline,
    Event,
    Promotion,
    Publication,
    Question,
    Serving,
    Shadow,
    ShadowEnded,
)


@dataclass(frozen=True)
class State:
    versions: tuple[Publication, ...] = ()  # 1, 2, and so on
    served: Serving | None = None
    last_proved: Publication | None = None  # the newest proved gain over the one before it, or else the first version
    shadow: Shadow | None = None
    question: Question | None = None
    approval: Approval | None = None


def fold(events: Iterable[Event]) -> State:
    return reduce(after, events, State())


def after(state: State, event: Event) -> State:
    match event:
        case Publication():
            last_proved = event if _is_proved(state, event) else state.last_proved
            return replace(_serving(state, event), versions=(*state.versions, event), last_proved=last_proved)
        case Serving():
            return _serving(state, event)
        case Shadow():
            return replace(state, shadow=event)
        case ShadowEnded():
            return replace(state, shadow=None, question=None)
        case Question():
            return replace(state, question=event)
        case Approval():
            return replace(state, approval=event)
        case Decline():
            return replace(state, shadow=None, question=None, approval=None)
    return state


def _serving(state: State, event: Serving) -> State:
    return replace(state, served=event, shadow=None, question=None, approval=None)


def _is_proved(state: State, event: Publication) -> bool:
    if state.last_proved is None:
        return True
    if not isinstance(event, Promotion):
        return False
    if event.renews is None:
        return event.goal == "better" and event.over == state.last_proved.version
    return event.renews
