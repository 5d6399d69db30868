# Protected policy: a change here changes what can pass the gate, so have it reviewed.
models:
  # A local/ model runs on this machine and needs no key: local/SmolLM2-360M-Instruct, local/SmolLM2-1.7B-Instruct
  # or local/PATH.gguf. A hosted one is any litellm name, such as openai/gpt-4.1-mini.
  default:
    model: local/SmolLM2-360M-Instruct
  # The model that rewrites instructions. Without one, the task's own model does it.
  # reflection:
  #   model: anthropic/claude-sonnet-4-5

tasks: {}
