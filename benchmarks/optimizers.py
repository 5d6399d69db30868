"""holdgate and its peers behind one signature: (job, endpoint, budget, seed) -> (version, seconds to reach it).

The peers get holdgate's renderer, parser, metric and feedback, so that only the search differs.
"""

import contextlib
import inspect
import io
import json
import logging
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from types import SimpleNamespace

import gepa
import numpy as np
from metered import post

from holdgate import ParseError, Score
from holdgate.artifact.chat import Chat
from holdgate.artifact.codec import load_version
from holdgate.models.reply import read_completion
from holdgate.scorers.builtin import BUILTIN

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


@dataclass
class Job:
    start: Chat
    train: list[dict]
    dev: list[dict]
    metric: Callable
    max_demos: int
    concurrency: int
    reflection_params: dict = field(default_factory=dict)
    embedded: str = ""  # a local/ model that holdgate starts itself, as it would for a user
    pick_demos: bool = False
    embedding: str = ""  # a sentence encoder, for those that pick demos

    def inputs(self, row):
        return {name: row[name] for name in self.start.inputs}

    def judge(self, version, row, address):
        """The reply, its parsed outputs if any, and its score."""
        reply = read_completion(post(address, version.request(self.inputs(row))), 0)
        expected = {name: output.read(row[name]) for name, output in version.outputs.items()}
        try:
            output = reply.parsed_by(version)
        except ParseError as error:
            return reply.text, None, Score(0, f"{error}. The right answer is {json.dumps(expected)}.")
        return reply.text, output, self.score(expected, output, self.inputs(row))

    def score(self, expected, output, inputs):
        types = {name: each.type for name, each in self.start.outputs.items()}
        return self.metric(expected, output, types if self.metric.__name__ in BUILTIN else inputs)

    def reflect(self, question, address):
        request = {"model": "reflection", "messages": [{"role": "user", "content": question}], **self.reflection_params}
        return read_completion(post(address, request), 0).text


def holdgate(job, endpoint, budget, seed):
    """Through the real command line, sandbox and gateway."""
    place = {"model": job.embedded} if job.embedded else {"api_base": endpoint.address}
    model = {**place, "concurrency": job.concurrency, "timeout": 600}
    task = {
        "inputs": job.start.inputs,
        "outputs": {name: asdict(output) for name, output in job.start.outputs.items()},
        "metric": job.metric.__name__ if job.metric.__name__ in BUILTIN else "exact",
        "compile": {"max_demos": job.max_demos, "max_calls": budget, "seed": seed, "pick_demos": job.pick_demos},
    }
    task["compile"] |= {"embedding_model": job.embedding} if job.embedding else {}
    models = {
        "default": {"model": job.start.model, "constrain": job.start.constraint, "params": job.start.params, **model},
        "reflection": {"model": "openai/reflection", "params": job.reflection_params, **model},
    }
    contents = {
        "holdgate.yaml": json.dumps({"models": models, "tasks": {job.start.task: task}, "mlflow": "off"}),
        "holdgate.pub": json.dumps({"format": 1, "project": "", "keys": []}),
        "compile/task/prompt.yaml": json.dumps(
            {"instructions": job.start.instructions, "template": job.start.template}
        ),
        "compile/task/train.jsonl": "\n".join(map(json.dumps, job.train)),
        "compile/task/dev.jsonl": "\n".join(map(json.dumps, job.dev)),
    }
    if job.metric.__name__ not in BUILTIN:
        source = inspect.getsource(job.metric)
        contents["compile/task/metric.py"] = f"from holdgate import Score\n{source}\nscore = {job.metric.__name__}"
    with tempfile.TemporaryDirectory() as root:
        Path(root, "compile/task").mkdir(parents=True)
        for name, text in contents.items():
            Path(root, name).write_text(text)
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "holdgate", "compile", "task", "--json"], cwd=root, capture_output=True
        )
        assert done.returncode == 0, done.stdout
        seconds, compiled = time.monotonic() - started, json.loads(done.stdout)
        if job.embedded:  # these went past the endpoint
            endpoint.models += ["task"] * compiled["calls"]
        path = Path(compiled["candidate"])
        return load_version(path.read_bytes(), path), seconds


def stock_gepa(job, endpoint, budget, seed, validation_rows=100):
    """gepa.optimize with its defaults, and each batch's rows sent at once."""
    started, scored_at = time.monotonic(), {}

    class Adapter:
        propose_new_texts = None

        def evaluate(self, batch, candidate, capture_traces=False):
            version = replace(job.start, **candidate)
            judged = list(pool.map(lambda row: job.judge(version, row, endpoint.address), batch))
            if len(batch) > 3:
                scored_at.setdefault(version.instructions, time.monotonic() - started)
            examples = [
                {"Inputs": job.inputs(row), "Generated Outputs": text, "Feedback": score.feedback}
                for row, (text, _, score) in zip(batch, judged, strict=True)
            ]
            return gepa.EvaluationBatch([each[0] for each in judged], [each[2].value for each in judged], examples)

        def make_reflective_dataset(self, candidate, evaluation, components):
            return {"instructions": evaluation.trajectories}

        def log(self, message):
            pass

    with ThreadPoolExecutor(job.concurrency) as pool:
        best = gepa.optimize(
            {"instructions": job.start.instructions},
            job.train,
            job.dev[:validation_rows],
            adapter=Adapter(),
            reflection_lm=lambda question: job.reflect(question, endpoint.address),
            stop_callbacks=lambda state: endpoint.calls.total() >= budget,
            logger=Adapter(),
            seed=seed,
        ).best_candidate
    return replace(job.start, **best), scored_at[best["instructions"]]


def small_gepa(job, endpoint, budget, seed):
    return stock_gepa(job, endpoint, budget, seed, validation_rows=20)


def mipro(job, endpoint, budget, seed):
    """MIPROv2 has no cap, so its candidates and trials are sized to fit the budget."""
    import dspy

    started, names = time.monotonic(), [*job.start.inputs, *job.start.outputs]
    logging.disable(logging.ERROR)

    def version_of(signature, demos):
        return replace(job.start, instructions=signature.instructions, demos=[{n: d[n] for n in names} for d in demos])

    class PlainChat(dspy.Adapter):
        """Small models cannot follow DSPy's own formats, so its proposer is asked in plain text too."""

        def __call__(self, lm, lm_kwargs, signature, demos, inputs):
            if list(signature.fields) != names:
                given = "\n\n".join(f"{name}:\n{value}" for name, value in inputs.items())
                text = job.reflect(
                    f"{given}\n\n{signature.instructions} ({lm.kwargs.get('rollout_id')})", endpoint.address
                )
                return [dict.fromkeys(signature.output_fields, text.replace("```", "").strip())]
            if not endpoint.calls["reflection"] and endpoint.calls.total() >= 12 * candidates:
                raise RuntimeError("Bootstrapping has had its share.")  # or a weak model would try every row
            reply = read_completion(post(endpoint.address, version_of(signature, demos).request(inputs)), 0)
            return [reply.parsed_by(job.start)]

    def metric(example, prediction, trace=None):
        value = job.score({name: example[name] for name in job.start.outputs}, prediction.toDict(), {}).value
        return value >= 0.8 if trace is not None and job.max_demos else value  # only good answers become demos

    signature = dspy.Signature(
        f"{', '.join(job.start.inputs)} -> {', '.join(job.start.outputs)}", job.start.instructions
    )
    train, dev = ([dspy.Example(**row).with_inputs(*job.start.inputs) for row in rows] for rows in (job.train, job.dev))
    candidates, rows = max(4, min(12, budget // 120)), min(len(dev), budget // 8)
    trials = max(1, (budget - 12 * candidates) // rows - 1)
    lm = dspy.LM("openai/task", cache=False, api_base=endpoint.address, api_key="none")
    with dspy.context(lm=lm, adapter=PlainChat()), quietly():
        optimizer = dspy.MIPROv2(
            metric,
            auto=None,
            num_candidates=candidates,
            max_bootstrapped_demos=min(4, job.max_demos),
            max_labeled_demos=job.max_demos,
            num_threads=min(8, job.concurrency),
            max_errors=10**6,
            seed=seed,
        )
        proposers = {"program_aware_proposer": False, "data_aware_proposer": False}
        best = optimizer.compile(
            dspy.Predict(signature), trainset=train, valset=dev[:rows], num_trials=trials, minibatch=False, **proposers
        )
    return version_of(best.signature, best.demos), time.monotonic() - started


def knn_few_shot(job, endpoint, budget, seed):
    """DSPy's, with eight labelled demos from training and dev rows alike. It makes no call until it is asked."""
    import dspy
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    rows, names = job.train + job.dev, [*job.start.inputs, *job.start.outputs]
    if job.embedding:
        from holdgate.artifact.meaning.encoder import encoder_of
        from holdgate.artifact.meaning.pins import pin

        encoder = encoder_of(pin(job.embedding))
        vectors = lambda texts: normalize(encoder.vectors(texts).astype(float))  # noqa: E731
    else:
        pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        pieces.fit(" ".join(job.inputs(row).values()) for row in rows)
        vectors = lambda texts: pieces.transform(texts).toarray()  # noqa: E731

    class Showing(dspy.Adapter):
        """Gives the demos back in place of an answer, so that the request is rendered like every other peer's."""

        def __call__(self, lm, lm_kwargs, signature, demos, inputs):
            return [{"demos": [{name: demo[name] for name in names} for demo in demos]}]

    examples = [dspy.Example(**row).with_inputs(*job.start.inputs) for row in rows]
    program = dspy.KNNFewShot(8, examples, vectors, max_bootstrapped_demos=0, max_labeled_demos=8).compile(
        dspy.Predict(f"{', '.join(job.start.inputs)} -> demos")
    )
    lm = dspy.LM("openai/task", cache=False, api_base=endpoint.address, api_key="none")

    class Nearest(Chat):
        def request(self, inputs):
            with dspy.context(lm=lm, adapter=Showing()), quietly():
                return replace(job.start, demos=program(**inputs).demos).request(inputs)

    return Nearest(**{each.name: getattr(job.start, each.name) for each in fields(job.start)}), 0.0


def capo(job, endpoint, budget, seed):
    """promptolution's, with a population and blocks that are small enough for the budget. It ends the step it is in."""
    import pandas
    from promptolution.optimizers.capo import CAPO
    from promptolution.tasks.base_task import BaseTask

    logging.disable(logging.WARNING)
    random.seed(seed)
    np.random.seed(seed)  # pandas draws from this one
    started, rows = time.monotonic(), job.train + job.dev
    # A row goes by its number, and its words are there for the penalty on length.
    frame = pandas.DataFrame({"x": [f"row#{n} {job.inputs(row)}" for n, row in enumerate(rows)], "y": ""})

    def rows_in(text):
        return [rows[int(number)] for number in re.findall(r"row#(\d+)", text)]

    def version_of(prompt):
        return replace(job.start, instructions=prompt.partition("\n\nInput:\nrow#")[0], demos=rows_in(prompt))

    def predict(prompts, xs, system_prompts=None):
        judged = [job.judge(version_of(p), *rows_in(x), endpoint.address) for p, x in zip(prompts, xs, strict=True)]
        return [each[2].value for each in judged], [each[0] for each in judged]

    class Scored(BaseTask):
        def _evaluate(self, xs, ys, preds):
            return np.array(preds)

    block = max(5, budget // 16)
    task = Scored(frame[len(job.train) :].sample(frac=1), "x", "y", job.start.instructions, block, "sequential_block")
    model = SimpleNamespace(tokenizer=None, get_response=lambda asks: [job.reflect(q, endpoint.address) for q in asks])
    cap = SimpleNamespace(on_step_end=lambda _: endpoint.calls.total() < budget, on_train_end=lambda _: None)
    best, *_ = CAPO(
        SimpleNamespace(llm=model, predict=predict, extraction_description=""),
        task,
        model,
        [job.start.instructions] * 3,
        crossovers_per_iter=2,
        upper_shots=job.max_demos,
        max_n_blocks_eval=3,
        create_fs_reasoning=False,
        df_few_shots=frame[: len(job.train)],
        callbacks=[cap],
    ).optimize(budget)
    return version_of(best.construct_prompt()), time.monotonic() - started


@contextlib.contextmanager
def quietly():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


OPTIMIZERS = {"holdgate": holdgate, "GEPA": stock_gepa, "GEPA, 20 validation rows": small_gepa, "MIPROv2": mipro}
