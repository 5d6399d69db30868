"""Applies the served version to the app's own program. Run it in the project: python app.py MESSAGE"""

import os
import sys
from contextlib import ExitStack

from program import Triage

from holdgate import Client

prompt = Client("artifacts", public_key="holdgate.pub").get("triage")
with ExitStack() as started:
    connection = {"api_base": os.environ["OPENAI_BASE_URL"]} if "OPENAI_BASE_URL" in os.environ else {}
    if prompt.model.startswith("local/"):
        from holdgate.models.embedded.server import running

        connection["api_base"], connection["api_key"] = started.enter_context(running(prompt.model))

    triage = prompt.apply(Triage(), **connection)
    print(f"version {prompt.version}: {triage(text=sys.argv[1]).intent}")
