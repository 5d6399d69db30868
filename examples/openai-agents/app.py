"""Runs the app's own agent with the served prompts. Run it in the project: python app.py MESSAGE"""

import asyncio
import sys

from triage import answer

from holdgate import Client

prompt = Client("artifacts", public_key="holdgate.pub").get("triage")
result = asyncio.run(prompt.apply(answer)(text=sys.argv[1]))
print(f"version {prompt.version}: {result['intent']}")
