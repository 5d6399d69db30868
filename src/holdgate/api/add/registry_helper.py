"""The process that reads one prompt from MLflow, which so keeps its settings and threads out of the caller's."""

import json
import sys
from typing import Any

from holdgate.store.git import without_password


def _load(store: str, address: str) -> dict[str, Any]:
    try:
        import mlflow
        from mlflow.exceptions import MlflowException
    except ImportError:
        return {"error": "it is not installed here. Run `pip install mlflow`"}
    try:
        mlflow.set_tracking_uri(store)
        prompt = mlflow.MlflowClient(store).load_prompt(address)
    except MlflowException as error:
        return {"error": without_password(error.message)[:200].rstrip(".")}
    except Exception as error:
        return {"error": type(error).__name__}  # its text could repeat a password in the address
    return {key: getattr(prompt, key) for key in ("name", "version", "template", "model_config", "response_format")}


if __name__ == "__main__":
    print(json.dumps(_load(*json.load(sys.stdin))))
