"""The names that MLflow on Databricks needs, against a local MLflow."""

import pytest
from mlflow import MlflowClient
from support import routing
from support.team import TASK


def test_experiments_go_under_a_folder_and_prompts_into_a_schema(empty):
    empty.add(routing.rows(60))
    empty.configure(mlflow={"experiments": "/Shared/holdgate/", "prompts": "main.prompts"})
    empty.text("run", TASK, "--optimizer", "none", expect=1)
    client = MlflowClient(*[f"sqlite:///{empty.root / 'mlflow.db'}"] * 2)
    assert client.search_runs([client.get_experiment_by_name(f"/Shared/holdgate/{TASK}").experiment_id])
    served = client.get_prompt_version_by_alias(f"main.prompts.{TASK}", "production")
    assert served.tags["holdgate_version"] == "1"


@pytest.mark.parametrize(
    ("setting", "words"),
    [("maybe", "expected `on`, `off`"), ({"prompts": "main"}, "mlflow.prompts"), ({"experiments": "a"}, "experiments")],
)
def test_a_name_that_databricks_would_refuse_is_refused(empty, setting, words):
    empty.configure(mlflow=setting)
    assert words in empty.refusal("status")
