# Protected policy: a change here changes what can pass the gate, so have it reviewed.
models:
  # Runs on this machine and needs no key. For a larger one, write local/SmolLM2-1.7B-Instruct or
  # local/PATH.gguf; for a hosted one, any litellm name, such as openai/gpt-4.1-mini.
  default:
    model: local/SmolLM2-360M-Instruct

tasks:
  # The example. Its messages are model-written and model-labelled.
  support-intent:
    inputs: [text]
    outputs:
      intent:
        type: enum
        values: [account_access, cancel_order, change_address, damaged_item,
                 payment_problem, product_question, return_item, track_order]
    metric: exact
    compile: {max_calls: 150, pick_demos: true}
