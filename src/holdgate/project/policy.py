"""holdgate.yaml: the models, tasks and rules that only people may change."""

import os
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from holdgate.artifact.calls import Api
from holdgate.artifact.inputs import InputType
from holdgate.artifact.native.requests import check_parameters
from holdgate.artifact.outputs import Output, OutputType
from holdgate.artifact.program import Adapter
from holdgate.artifact.version import Constraint, Version
from holdgate.labels.weights import check_weights, read_weights
from holdgate.project.metric import MetricPart, MetricParts
from holdgate.project.rules import Freedom
from holdgate.project.strict_yaml import Document, Strict, typed
from holdgate.scorers.metric import needs_reference
from holdgate.stats.design import Kind
from holdgate.store.log import TASK_NAME

MOST_OF_THE_COST = 0.8  # of the served version's, for a candidate to count as cheaper
_SET_BY_HOLDGATE = {"model", "messages", "stream", "n", "response_format"}
# Params are published in every version, so they may hold neither an address nor a secret.
_NOT_PUBLISHABLE = {"api_key", "api_base", "base_url", "extra_headers", "headers", "extra_query"}
_MAKERS = {"messages": "anthropic", "responses": "openai"}


def check_task_name(name: str) -> str:
    if not TASK_NAME.fullmatch(name) or name.lower() == "grader":
        raise ValueError("a task's name is up to 80 letters, digits, - and _, and is not `grader`")
    return name


def _check_field_name(name: str) -> str:
    if not name or name != name.strip() or any(character in name for character in "{}\n"):
        raise ValueError("a field's name may not be empty, hold braces, or start or end with a space")
    return name


FieldName = Annotated[str, AfterValidator(_check_field_name)]
Optimizer = Literal[
    "gepa",
    "none",
    "command",
    "gepa.optimize",
    "dspy.MIPROv2",
    "dspy.SIMBA",
    "dspy.GEPA",
    "dspy.BootstrapFewShotWithRandomSearch",
]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]


class Price(Strict):
    """US dollars for a million tokens."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]
    cached_input: Annotated[float, Field(ge=0)] | None = None
    cache_write: Annotated[float, Field(ge=0)] | None = None


class ModelPolicy(Strict):
    model: Annotated[str, Field(min_length=1)]
    api: Api | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 16
    requests_per_minute: Positive | None = None
    timeout: Positive = 120
    retries: Annotated[int, Field(ge=0, le=20)] = 5
    params: Annotated[dict[str, Any], BeforeValidator(typed)] = Field(default_factory=dict)
    constrain: Literal["auto"] | Constraint = "auto"
    price: Price | None = None

    @property
    def is_embedded(self) -> bool:
        return self.model.startswith("local/")

    @property
    def provider(self) -> str:
        """Whose address and key it has, unless the entry names others."""
        return _MAKERS[self.api] if self.api else self.model.partition("/")[0]

    @property
    def settings(self) -> dict[str, Any]:
        """A request without its messages."""
        return {"model": self.model.removeprefix("openai/"), **self.params}

    def runs(self, version: Version) -> bool:
        """An app's own request has its parameters in it, and the free checks hold those to what people wrote."""
        return (self.model, self.api) == (version.model, version.api) and bool(
            version.frame or self.params == version.params
        )

    @field_validator("api_base")
    @classmethod
    def _plain_address(cls, address: str) -> str:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as https://example.com/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("may hold no password or query; name the key's variable in `api_key_env`")
        return address.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str) -> str:
        if not name.isidentifier() or name.startswith("HOLDGATE_SIGNING"):
            raise ValueError("expected the name of the variable that holds the provider's key, not the key")
        return name

    @field_validator("params")
    @classmethod
    def _request_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        extra = params.get("extra_body", {})
        if not isinstance(extra, dict):
            raise ValueError("`extra_body` must be keys with values")
        if taken := sorted({*params, *extra} & (_SET_BY_HOLDGATE | _NOT_PUBLISHABLE)):
            raise ValueError(f"`{taken[0]}` cannot be a parameter")
        return params

    @model_validator(mode="after")
    def _embedded_has_no_address(self) -> Self:
        if self.is_embedded and (self.api_base or self.api_key_env):
            raise ValueError("a local/ model is started by holdgate, and takes no api_base or api_key_env")
        return self

    @model_validator(mode="after")
    def _fits_its_api(self) -> Self:
        if self.api:
            prefix, has_prefix, _ = self.model.partition("/")
            if has_prefix and prefix not in (_MAKERS.values() if self.api_base else [self.provider]):
                raise ValueError(
                    f"with `api: {self.api}`, write the model as {self.provider}/NAME, "
                    "and give it an `api_base` if it is served elsewhere"
                )
            check_parameters(self.api, self.params)
        return self


class OutputPolicy(Strict):
    type: OutputType = "text"
    values: list[str] = Field(default_factory=list)
    optional: bool = False
    json_schema: Annotated[dict[str, Any] | None, BeforeValidator(typed)] = Field(default=None, alias="schema")

    @property
    def output(self) -> Output:
        return Output(self.type, tuple(self.values), self.optional, self.json_schema)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        _ = self.output
        return self


class CompilePolicy(Strict):
    optimizer: Optimizer = "gepa"
    command: Annotated[list[str], Field(min_length=1)] | None = None
    readable: list[str] = Field(default_factory=list)  # folders that the command is installed in
    max_calls: Annotated[int, Field(ge=1)] = 1000
    max_cost: Positive | None = None
    max_seconds: Positive | None = None
    max_demos: Annotated[int, Field(ge=0)] = 16
    pick_demos: bool = False  # whether training and dev rows may be published, as a bank to pick demos from
    pick_live_rows: bool = False  # and among them those that were learned from live traffic
    embedding_model: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+(@[\w.-]+)?$")] | None = None
    seed: int = 0

    @property
    def picks_demos(self) -> bool:
        return self.pick_demos and self.max_demos > 0

    @model_validator(mode="after")
    def _command_is_turned_on(self) -> Self:
        if self.optimizer == "command" and not self.command:
            raise ValueError("the optimizer `command` is off until holdgate.yaml gives `compile.command`")
        return self


class Floor(Strict):
    """The least mean score, or mean of one named part, on the rows `where` some columns have some values."""

    min: Share
    where: dict[str, str] = Field(default_factory=dict)
    per: str | None = None  # a column: the floor then applies to each of its values
    part: str | None = None

    @property
    def description(self) -> str:
        scope = " and ".join(f"{column} is {value}" for column, value in self.where.items())
        words = [self.part or "the score", scope and f"where {scope}", self.per and f"for one {self.per}"]
        return " ".join(filter(None, words))


class GatePolicy(Strict):
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    goal: Literal["better", "no-worse"] = "better"
    margin: Annotated[float, Field(gt=0, le=0.5)] | None = None
    kind: Kind | None = None
    samples: Annotated[int, Field(ge=1, le=100)] = 1
    stop_early: bool = True
    max_uses: Annotated[int, Field(ge=1)] = 50
    reuse_hours: Annotated[float, Field(ge=0)] = 24
    max_refused: Share = 0.05
    min_gain: Share | None = None
    waive_labels: list[str] = Field(default_factory=list)  # labels that a candidate may lose
    floors: list[Floor] = Field(default_factory=list)
    max_tokens: Positive | None = None
    max_cost: Positive | None = None
    max_latency: Positive | None = None

    @property
    def passes_cheaper(self) -> bool:
        """Whether a candidate that is not better may pass by being within the margin, and cheaper."""
        return self.goal == "better" and self.margin is not None

    def margin_for(self, goal: str) -> float | None:
        """The loss that a pass of this kind may hide."""
        return None if goal == "better" else self.margin

    @model_validator(mode="after")
    def _no_worse_has_a_margin(self) -> Self:
        if self.goal == "no-worse" and self.margin is None:
            raise ValueError("`goal: no-worse` needs a `margin` (0.02 is two points)")
        return self


class ShadowPolicy(Strict):
    period_hours: Positive = 24
    periods: Annotated[int, Field(ge=1)] = 3
    max_periods: Annotated[int, Field(ge=1)] = 30


class OutcomesPolicy(Strict):
    folder: str = "outcomes"
    record: bool = False  # whether `holdgate serve` records its requests
    keep_days: Annotated[int, Field(ge=1, le=36_500)] = 90
    redact: list[re.Pattern[str]] = Field(default_factory=list)
    train_share: Share = 0.3
    publish_personal: bool = False  # whether personal data from live traffic may become training rows

    @field_validator("folder")
    @classmethod
    def _out_of_the_optimizers_reach(cls, folder: str) -> str:
        if os.path.normpath(folder).split(os.sep)[0] in ("compile", "artifacts", "."):  # noqa: PTH206 - Path keeps ..
            raise ValueError("outcomes need a folder of their own, apart from compile/ and artifacts/")
        return folder


class TaskPolicy(Strict):
    inputs: Annotated[list[FieldName], Field(min_length=1)]
    outputs: Annotated[dict[FieldName, OutputPolicy], Field(min_length=1)]
    input_types: dict[str, InputType] = Field(default_factory=dict)
    columns: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)  # a path for each, in files
    labelled_by: Literal["model"] | None = None  # whether a log's replies are taken for labels
    program: Annotated[str, Field(pattern=r"^[\w/]+\.py:\w+$")] | None = None
    function: Annotated[str, Field(pattern=r"^[\w/]+\.py:\w+$")] | None = None
    adapter: Adapter = "xml"
    metric: MetricParts = Field(default_factory=lambda: [MetricPart(scorer="exact")])
    weights: Annotated[Literal["balanced"] | dict[str, float] | None, BeforeValidator(read_weights)] = None
    model: str = "default"
    model_name: str = ""  # as the app's own request spells the model, if not as it is sent
    reflection_model: str | None = None
    freedom: Freedom = "bounded"
    compile: CompilePolicy = Field(default_factory=CompilePolicy)
    gate: GatePolicy = Field(default_factory=GatePolicy)
    rollout: Literal["direct", "shadow"] = "direct"
    shadow: ShadowPolicy = Field(default_factory=ShadowPolicy)
    approval: Literal["ask", "auto"] = "ask"

    @property
    def metric_specs(self) -> list[dict[str, Any]]:
        return [part.spec({name: each.output for name, each in self.outputs.items()}) for part in self.metric]

    @property
    def uses_judge(self) -> bool:
        return any(part.scorer == "judge" for part in self.metric)

    @property
    def needs_references(self) -> bool:
        return any(needs_reference(part.scorer, part.options) for part in self.metric)

    @model_validator(mode="after")
    def _metric_and_types_fit(self) -> Self:
        if len({spec["name"] for spec in self.metric_specs}) < len(self.metric):
            raise ValueError("each part of the metric needs a `name` of its own")
        if not self.input_types.keys() <= set(self.inputs):
            raise ValueError(f"`input_types` may name only the inputs {self.inputs}")
        check_weights(self.weights, {name: each.output for name, each in self.outputs.items()})
        return self

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.program and self.function:
            raise ValueError("a task has a DSPy `program` or a `function`, not both")
        return self

    @model_validator(mode="after")
    def _distinct_fields(self) -> Self:
        names = [*self.inputs, *self.outputs]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the field {repeated[0]!r} is named twice")
        return self


class MlflowPolicy(Strict):
    """`on`, `off`, or the names that Databricks needs."""

    enabled: bool = True
    experiments: Annotated[str, Field(pattern=r"^/\S")] | None = None  # a folder, such as /Shared/holdgate
    prompts: Annotated[str, Field(pattern=r"^[\w-]+\.[\w-]+$")] | None = None  # CATALOG.SCHEMA

    @model_validator(mode="before")
    @classmethod
    def _on_or_off(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if given not in ("on", "off"):
            raise ValueError(f"expected `on`, `off`, or the keys `experiments` and `prompts`, found {given[:60]!r}")
        return {"enabled": given == "on"}


class Policy(Strict):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    models: dict[str, ModelPolicy]
    tasks: dict[Annotated[str, AfterValidator(check_task_name)], TaskPolicy] = Field(default_factory=dict)
    store: Annotated[str, Field(min_length=1)] = "artifacts"
    seal_to: str | None = None
    outcomes: OutcomesPolicy = Field(default_factory=OutcomesPolicy)
    paused: bool = False
    webhook_env: str | None = None
    sandbox: Literal["on", "off"] = "on"
    mlflow: MlflowPolicy = Field(default_factory=MlflowPolicy)
    executor: Literal["local", "ray"] = "local"
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    scorer_memory: Positive = 4  # GiB
    scorer_timeout: Positive = 300


def read_policy(document: Document) -> Policy:
    policy = document.validate(Policy)
    for name, task in policy.tasks.items():
        for key, model in (("model", task.model), ("reflection_model", task.reflection_model)):
            if model is not None and model not in policy.models:
                raise document.error(["tasks", name, key], f"`models` has no entry named {model!r}")
        api = policy.models[task.model].api
        if (task.program and api) or (task.function and api == "messages"):
            problem = f"this task's code sends requests of its own, so its model cannot have `api: {api}`"
            raise document.error(["tasks", name, "model"], f"{problem}. Give it an entry without one")
    return policy
