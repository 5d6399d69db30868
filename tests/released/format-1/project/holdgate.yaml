models:
  default:
    model: openai/small
    api_base: http://127.0.0.1:9/v1
    params:
      temperature: 0
      max_tokens: 50
mlflow: 'off'
outcomes:
  keep_days: 36500
seal_to: age1wjav7pk2dpae2ppt9e3us5m8rq2atkjk3u4y7rxkqrx6rzkkwcwqhvaw8d
tasks:
  route:
    inputs:
    - text
    outputs:
      intent:
        type: enum
        values:
        - account
        - delivery
        - refund
    metric: exact
    compile:
      optimizer: none
    rollout: direct
  flow:
    inputs:
    - text
    outputs:
      intent:
        type: enum
        values:
        - account
        - delivery
        - refund
    metric: exact
    program: flow.py:Program
