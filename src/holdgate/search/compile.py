"""`compile`: from the present prompt to a candidate file."""

import socket
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from holdgate import files
from holdgate.artifact.calls import REPLY_LIMITS
from holdgate.artifact.version import Texts, Version, lines_of, text_digest, with_invariants, without_banks
from holdgate.blocking import wait_for
from holdgate.errors import InputError, ScorerError
from holdgate.execute.judge import JudgeSetup, shown
from holdgate.execute.sandboxes import readable_for_command, sandbox_rules
from holdgate.execute.session import Session, reuse_seconds
from holdgate.execute.written import as_written
from holdgate.models.budget import Budget, require_bound
from holdgate.models.endpoint import Endpoints
from holdgate.models.gateway import Caching, open_gateway
from holdgate.models.relay import Route
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import JUDGE_FILE, TaskConfig, read_code
from holdgate.project.no_model import classifier_score
from holdgate.project.policy import CompilePolicy, ModelPolicy
from holdgate.results.changes import Compiled, Lead
from holdgate.sandbox.pool import Crew
from holdgate.sandbox.process import confined, launch
from holdgate.search.banks import Banks
from holdgate.search.supervisor import SearchResult, Supervisor
from holdgate.store.history import History

MIN_CALLS = 16
MAX_WIDTH = 5
CACHE_SECONDS = 7 * 24 * 3600
REFLECTION_TOKENS = 4096


def _suits_dspy(version: Version) -> bool:
    """DSPy's optimizers know a signature and its demos, and nothing of tools, schemas or templates."""
    return version.has_inner_steps or not (version.frame or version.code)


def for_reflecting(model: ModelPolicy) -> ModelPolicy:
    """A task's own model, without the limits that are meant for short answers and would cut off every reflection."""
    limit = None if model.api == "messages" else REFLECTION_TOKENS  # its default leaves room for thinking
    kept = {name: value for name, value in model.params.items() if name not in ("stop", "stop_sequences")}
    return model.model_copy(update={"params": kept | dict.fromkeys(kept.keys() & REPLY_LIMITS, limit)})


class Compilation:
    """Making one checks everything that can be checked without a call, and writes nothing."""

    def __init__(self, task: TaskConfig, options: CompilePolicy, session: Session) -> None:
        self._task, self._options, self._session, self._started = task, options, session, time.time()
        self.is_edited = True  # whether people have changed anything since the served version was made
        self._written = as_written(task)
        history = task.history()
        self._base, self._origin = self._starting_point(history)
        self._reuse_seconds = reuse_seconds(history, CACHE_SECONDS)
        if options.optimizer == "none":
            return
        texts = self._base.texts if options.picks_demos else without_banks(self._base.texts)
        self._base = self._base.with_texts(with_invariants(texts, list(texts)[-1], self._base.invariants))
        if task.policy.freedom == "frozen" and not options.max_demos:
            raise InputError("With `freedom: frozen` and `max_demos: 0`, an optimizer has nothing that it may change.")
        if task.policy.freedom == "frozen" and not self._base.takes_demos:
            raise InputError(f"With `freedom: frozen`, only demos may change, and none can be picked for {task.name}.")
        if options.optimizer.startswith("dspy.") and not _suits_dspy(self._base):
            raise InputError(
                f"{options.optimizer} takes a plain prompt or a DSPy program, and {task.name} is "
                f"{'a whole request' if self._base.frame else f'a {self._base.noun}'}. "
                "Use the optimizer `gepa`, `gepa.optimize` or `command`."
            )
        if task.policy.freedom == "frozen" and options.optimizer == "gepa.optimize":
            raise InputError("gepa.optimize changes only instructions, and `freedom: frozen` forbids that.")
        if options.max_calls < (least := MIN_CALLS * (self._base.calls_a_row + task.policy.uses_judge)):
            raise InputError(f"max_calls is {options.max_calls}; comparing two prompts takes at least {least}.")
        task.check_weights()
        self._train, self._dev = task.rows("train"), task.rows("dev")
        self._banks = Banks(task, options, self._base, self._train, self._dev)
        task.file("metric.py")
        self._code = read_code(task.folder)
        self._endpoints = Endpoints(task.project.root, session.progress.note, task.project.policy.models.values())
        self._routes, self._judge = self._connect(), None
        if task.policy.uses_judge:
            self._judge = JudgeSetup.read(task, task.file(JUDGE_FILE), self._code.get(JUDGE_FILE), self._endpoints)
        if options.max_cost is not None:
            self._check_cost_cap(options.max_cost)

    def _starting_point(self, history: History) -> tuple[Version, str]:
        written = self._written
        if history.state.served is None:
            return written, "prompt.yaml"
        number = history.served.version
        # Versions that were rolled back count too: text pulled from one of them is not a person's edit.
        served, *later = (history.version(entry) for entry in history.state.versions[number - 1 :])
        known = {text for each in (served, *later) for text in (each.written, text_digest(each.texts))}
        is_known, fits = written.written in known, served.shape == written.shape
        carried_on = written.with_texts(served.texts if fits else written.texts)
        self.is_edited = not is_known or carried_on.behaviour != served.behaviour
        if self._options.optimizer != "none" and is_known and fits:
            return carried_on, f"version {number}"
        lines = set(lines_of(served.texts))
        lacking = lines - set(lines_of(written.texts))
        if served.written != text_digest(served.texts) and 2 * len(lacking) >= len(lines):
            self._session.progress.note(
                f"prompt.yaml lacks {len(lacking)} of the {len(lines)} lines and demos of the served version. "
                f"To edit what is served, run `holdgate pull {self._task.name}` first."
            )
        return written, "prompt.yaml"

    def _connect(self) -> dict[str, Route]:
        task, thinker = self._task, self._task.reflection_model
        settings = (for_reflecting(thinker) if thinker is task.model else thinker).settings
        return {
            "task": Route(self._endpoints.get(task.model), self._base.settings),
            "reflection": Route(self._endpoints.get(thinker), settings),
        }

    def _check_cost_cap(self, cap: float) -> None:
        for route in [*self._routes.values(), *([self._judge.route] if self._judge else [])]:
            name = route.endpoint.model.model
            most = require_bound(route.endpoint.most_cost({**route.settings, "messages": self._base.opening}), name)
            if 2 * most > cap:
                raise InputError(
                    f"One call to {name} can cost ${most:.4f}, which leaves too little of max_cost (${cap:g}). "
                    "Raise that, or lower the model's `max_tokens`."
                )

    def run(self) -> Compiled:
        task, base, options = self._task, self._base, self._options
        budget = Budget(options.max_calls, options.max_cost, options.max_seconds, charge_for_cached=True)
        if options.optimizer == "none":
            search, texts = SearchResult(texts=dict(base.texts), outcome="plateau"), base.texts
        else:
            search = wait_for(self._search(self._session.paying_for(budget)))
            texts = self._banks.filled(search.texts)
        candidate = self._candidate_of(texts)
        path = save_candidate(task, candidate)
        # A search that changed nothing must not replace the record of the one that made this candidate.
        record = task.workspace / "compiles" / ("unchanged.json" if candidate.digest == base.digest else path.name)
        files.write(record, files.json_bytes({"format": 1, **search.model_dump(), **budget.usage.to_dict()}))
        leads = [
            Lead(each.led_at, each.move, each.score, each.size) for each in search.drafts if each.led_at is not None
        ]
        result = Compiled(
            task=task.name,
            candidate=path,
            digest=candidate.digest,
            optimizer=options.optimizer,
            started_from=self._origin,
            trajectory=sorted(leads, key=lambda lead: lead.calls),
            record=record,
            classifier_score=None if options.optimizer == "none" else classifier_score(task, "dev"),
            **search.model_dump(include={"outcome", "score", "start_score", "scored_rows", "reflections"}),
            **vars(budget.usage),
        )
        self._session.observer.compiled(result, candidate, options, self._started)
        return result

    def _candidate_of(self, texts: Texts) -> Version:
        try:
            candidate = self._base.with_texts(texts)
            candidate.validate()
        except ValueError as error:
            raise ScorerError(f"The optimizer returned an unusable prompt: {error}") from None
        return candidate

    async def _search(self, budget: Budget) -> SearchResult:
        task, options, rules = self._task, self._options, sandbox_rules(self._task.project)
        with ExitStack() as stack:
            if options.optimizer == "command":
                listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                rules = replace(rules, listener=listener, readable=readable_for_command(task))
            async with launch("optimizer", "holdgate.search.worker", self._code, rules) as child:
                caching = Caching(task.project.open_workspace() / "compile-cache.sqlite", self._reuse_seconds)
                advance = stack.enter_context(self._session.progress.bar(f"Compiling {task.name}", options.max_calls))
                async with open_gateway(self._endpoints, caching, budget, advance) as gateway:
                    supervisor = Supervisor(
                        child,
                        gateway,
                        self._routes,
                        shown(self._judge.on(gateway), self._train + self._dev) if self._judge else None,
                        self._banks,
                    )
                    crew = Crew(sandbox_rules(task.project), [confined])
                    return await supervisor.result_of(self._job(), self._base, self._train + self._dev, crew)

    def _job(self) -> dict[str, Any]:
        policy, options = self._task.policy, self._options
        reflecting = self._routes["reflection"].endpoint.concurrency
        rows = self._train + self._dev
        return {
            "base": self._base.data.decode(),
            "written": self._written.data.decode(),
            "rows": [
                {"place": r.place, "inputs": r.inputs, "expected": r.expected, "cells": r.other_cells} for r in rows
            ],
            "metric": policy.metric_specs,
            "judged": policy.uses_judge,
            "weights": policy.weights,
            "freedom": policy.freedom,
            "threads": self._routes["task"].endpoint.concurrency,
            "has_cost_cap": options.max_cost is not None,
            **options.model_dump(include={"optimizer", "command", "max_calls"}),
            "settings": {
                "train_rows": len(self._train),
                "max_demos": options.max_demos if self._base.takes_demos else 0,
                "width": 0 if policy.freedom == "frozen" else min(MAX_WIDTH, reflecting),
                "is_reflection_small": self._task.reflection_model.is_embedded,
                "seed": options.seed,
                # A program's runner takes one batch at a time, so nothing would be gained by sending it two.
                "concurrency": 1 if self._base.code else self._routes["task"].endpoint.concurrency,
                "standing_rules": self._task.standing_rules(),
                "waived_labels": self._task.policy.gate.waive_labels,
                "pickable": self._banks.pickable,
                "embedding": self._banks.embedding,
            },
        }
