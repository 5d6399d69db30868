"""`compile`: from the present prompt to a candidate file."""

import asyncio
import socket
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.artifact.calls import REPLY_LIMITS
from holdgate.artifact.version import Version, lines_of, text_digest, with_invariants
from holdgate.errors import InputError, ScorerError
from holdgate.execute.judge import JudgeSetup
from holdgate.execute.sandboxes import readable_for_command, sandbox_rules
from holdgate.execute.session import recording, reuse_seconds
from holdgate.execute.written import as_written
from holdgate.models.budget import Budget, Usage
from holdgate.models.endpoint import Endpoints
from holdgate.models.gateway import Caching, open_gateway
from holdgate.models.relay import Route
from holdgate.progress import Progress
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import JUDGE_FILE, TaskConfig, read_code
from holdgate.project.policy import CompilePolicy
from holdgate.report.tracking import Run
from holdgate.sandbox.pool import Crew
from holdgate.sandbox.process import confined, launch
from holdgate.search.supervisor import SearchResult, Supervisor
from holdgate.store.history import History

MIN_CALLS = 16
MAX_WIDTH = 4
CACHE_SECONDS = 7 * 24 * 3600
REFLECTION_TOKENS = 4096


@dataclass(frozen=True)
class Compiled:
    task: str
    candidate: Path
    digest: str
    optimizer: str
    started_from: str
    search: SearchResult
    usage: Usage
    record: Path


class Compilation:
    """Making one checks everything that can be checked without a call, and writes nothing."""

    def __init__(self, task: TaskConfig, options: CompilePolicy, progress: Progress) -> None:
        self._task, self._options, self._progress, self._started = task, options, progress, time.time()
        self.is_edited = True  # whether people have changed anything since the served version was made
        self._written = as_written(task)
        history = task.history()
        self._base, self._origin = self._starting_point(history)
        self._reuse_seconds = reuse_seconds(history, CACHE_SECONDS)
        if options.optimizer == "none":
            return
        texts = self._base.texts
        self._base = self._base.with_texts(with_invariants(texts, list(texts)[-1], self._base.invariants))
        if task.policy.freedom == "frozen" and not options.max_demos:
            raise InputError("With `freedom: frozen` and `max_demos: 0`, an optimizer has nothing that it may change.")
        if options.max_calls < (least := MIN_CALLS * (len(texts) + task.policy.uses_judge)):
            raise InputError(f"max_calls is {options.max_calls}; comparing two prompts takes at least {least}.")
        self._train, self._dev = task.rows("train"), task.rows("dev")
        task.file("metric.py")
        self._code = read_code(task.folder)
        self._endpoints = Endpoints(task.project.root, progress.note)
        self._routes, self._judge = self._connect(), None
        if task.policy.uses_judge:
            self._judge = JudgeSetup.read(task, task.file(JUDGE_FILE), self._code.get(JUDGE_FILE), self._endpoints)
        if options.max_cost is not None:
            self._check_cost_cap(options.max_cost)

    def _starting_point(self, history: History) -> tuple[Version, str]:
        written = self._written
        if history.served is None:
            return written, "prompt.yaml"
        number = history.served.body["version"]
        # Versions that were rolled back count too: text pulled from one of them is not a person's edit.
        served, *later = (history.version(entry) for entry in history.published[number - 1 :])
        known = {text for each in (served, *later) for text in (each.written, text_digest(each.texts))}
        is_known, fits = written.written in known, served.shape == written.shape
        carried_on = written.with_texts(served.texts if fits else written.texts)
        self.is_edited = not is_known or carried_on.behaviour != served.behaviour
        if self._options.optimizer != "none" and is_known and fits:
            return carried_on, f"version {number}"
        lines = set(lines_of(served.texts))
        lacking = lines - set(lines_of(written.texts))
        if served.written != text_digest(served.texts) and 2 * len(lacking) >= len(lines):
            self._progress.note(
                f"prompt.yaml lacks {len(lacking)} of the {len(lines)} lines and demos of the served version. "
                f"To edit what is served, run `holdgate pull {self._task.name}` first."
            )
        return written, "prompt.yaml"

    def _connect(self) -> dict[str, Route]:
        task, thinker = self._task, self._task.reflection_model
        settings = thinker.settings
        if thinker is task.model:  # limits meant for short answers would cut off every reflection
            limits = dict.fromkeys(settings.keys() & REPLY_LIMITS, REFLECTION_TOKENS)
            settings = {name: value for name, value in settings.items() if name != "stop"} | limits
        return {
            "task": Route(self._endpoints.get(task.model), self._base.settings),
            "reflection": Route(self._endpoints.get(thinker), settings),
        }

    def _check_cost_cap(self, cap: float) -> None:
        for route in [*self._routes.values(), *([self._judge.route] if self._judge else [])]:
            most, name = (
                route.endpoint.most_cost({**route.settings, "messages": self._base.opening}),
                route.endpoint.model.model,
            )
            if most is None:
                raise InputError(
                    f"To keep to max_cost, holdgate must know the most that a call to {name} can cost. "
                    "Set `price` and `params: {max_tokens: N}` on that model."
                )
            if 2 * most > cap:
                raise InputError(
                    f"One call to {name} can cost ${most:.4f}, which leaves too little of max_cost (${cap:g}). "
                    "Raise that, or lower the model's `max_tokens`."
                )

    def run(self) -> Compiled:
        task, base, options = self._task, self._base, self._options
        budget = Budget(options.max_calls, options.max_cost, options.max_seconds)
        with recording(task.project, self._progress) as record:
            if options.optimizer == "none":
                search = SearchResult(texts=dict(base.texts), outcome="plateau")
            else:
                search = asyncio.run(self._search(budget))
            try:
                candidate = base.with_texts(search.texts)
                candidate.validate()
            except ValueError as error:
                raise ScorerError(f"The optimizer returned an unusable prompt: {error}") from None
            path = save_candidate(task, candidate)
            # A search that changed nothing must not replace the record of the one that made this candidate.
            lineage = task.workspace / "compiles" / ("unchanged.json" if candidate.digest == base.digest else path.name)
            files.write(lineage, files.json_bytes({"format": 1, **search.model_dump(), **asdict(budget.usage)}))
            compiled = Compiled(
                task.name, path, candidate.digest, options.optimizer, self._origin, search, budget.usage, lineage
            )
            record(self._as_run(compiled, candidate))
        return compiled

    async def _search(self, budget: Budget) -> SearchResult:
        task, options, rules = self._task, self._options, sandbox_rules(self._task.project)
        with ExitStack() as stack:
            if options.optimizer == "command":
                listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                rules = replace(rules, listener=listener, readable=readable_for_command(task))
            async with launch("optimizer", "holdgate.search.worker", self._code, rules) as child:
                caching = Caching(task.project.open_workspace() / "compile-cache.sqlite", self._reuse_seconds)
                advance = stack.enter_context(self._progress.bar(f"Compiling {task.name}", options.max_calls))
                async with open_gateway(self._endpoints, caching, budget, advance) as gateway:
                    supervisor = Supervisor(
                        child, gateway, self._routes, self._judge.on(gateway) if self._judge else None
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
            "freedom": policy.freedom,
            "threads": self._routes["task"].endpoint.concurrency,
            **options.model_dump(include={"optimizer", "command", "max_calls"}),
            "settings": {
                "train_rows": len(self._train),
                "max_demos": options.max_demos,
                "width": 0 if policy.freedom == "frozen" else min(MAX_WIDTH, reflecting),
                "seed": options.seed,
                "standing_rules": self._task.standing_rules(),
            },
        }

    def _as_run(self, compiled: Compiled, candidate: Version) -> Run:
        search = compiled.search
        return Run(
            compiled.task,
            f"compile {compiled.digest[:12]}",
            params={
                "step": "compile",
                "candidate": compiled.digest,
                "model": candidate.model,
                "started_from": compiled.started_from,
                "outcome": search.outcome,
                **self._options.model_dump(),
            },
            metrics={"score": search.score, "start_score": search.start_score, **asdict(compiled.usage)},
            series={
                "leader_score": [
                    (each.led_at, each.score)
                    for each in search.drafts
                    if each.led_at is not None and each.score is not None
                ]
            },
            started=self._started,
            texts={"candidate.json": candidate.data.decode(), "drafts.json": files.read_text(compiled.record)},
        )
