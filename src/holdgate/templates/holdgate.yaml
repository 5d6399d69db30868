# Protected policy: a change here changes what can pass the gate, so have it reviewed.
models:
  # A hosted model is such as openai/gpt-4.1-mini; with `api_base`, openai/NAME is any endpoint that speaks that API.
  # With the `local` extra, these run on this machine and need no key: local/SmolLM2-360M-Instruct,
  # local/SmolLM3-3B or local/PATH.gguf. With the `litellm` extra, any litellm name works.
  default:
    model: local/SmolLM2-360M-Instruct
  # The model that rewrites instructions. Without one, the task's own model does it.
  # reflection:
  #   model: anthropic/claude-sonnet-4-5
  #   api: messages

tasks: {}
