openapi: 3.0.3
info:
  title: holdgate
  version: "1"
  description: >-
    Serves gated prompts. Every response about a task names its version in X-Holdgate-Version and X-Holdgate-Digest.
    No route writes to the store.
security: [{}, {token: []}]
paths:
  /v1/tasks/{task}:
    parameters: [{$ref: "#/components/parameters/task"}]
    get:
      summary: The served version. Send its ETag as If-None-Match to get a 304 while it is unchanged.
      responses:
        "200": {$ref: "#/components/responses/named"}
        "304": {description: Unchanged}
        default: {$ref: "#/components/responses/error"}
  /v1/tasks/{task}/render:
    parameters: [{$ref: "#/components/parameters/task"}]
    post:
      summary: The chat request for these inputs, under `request`. It calls no model.
      requestBody: {$ref: "#/components/requestBodies/inputs"}
      responses:
        "200": {$ref: "#/components/responses/named"}
        default: {$ref: "#/components/responses/error"}
  /v1/tasks/{task}/run:
    parameters: [{$ref: "#/components/parameters/task"}]
    post:
      summary: Calls the model, and gives the parsed outputs under `output`. An unusable reply is a 502.
      description: Tool calls are given as a list of objects, each with a `name` and its `arguments` as an object.
      requestBody: {$ref: "#/components/requestBodies/inputs"}
      responses:
        "200": {$ref: "#/components/responses/named"}
        default: {$ref: "#/components/responses/error"}
  /v1/tasks/{task}/outcomes:
    parameters: [{$ref: "#/components/parameters/task"}]
    post:
      summary: Attaches the right answer to a recorded request, by the `id` or X-Holdgate-Id that it was given.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id, expected]
              properties:
                id: {type: string}
                expected: {type: object}
                kind: {type: string, enum: [correction, sampled], default: correction}
      responses:
        "200": {$ref: "#/components/responses/named"}
        default: {$ref: "#/components/responses/error"}
  /v1/chat/completions:
    post:
      summary: OpenAI's chat format, with a task as `model`. The version replaces the system message and parameters.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [model]
              properties:
                model: {type: string, description: A task's name}
                stream: {type: boolean}
                inputs: {type: object, description: "Inputs by name. Any others are read from messages."}
                tools:
                  type: array
                  items: {type: object}
                  description: The graded tools, whatever their descriptions; or any, if the task's tools are an input.
                messages:
                  type: array
                  items:
                    type: object
                    required: [role]
                    properties:
                      role: {type: string, enum: [system, developer, user, assistant, tool]}
                      content:
                        description: Text, or parts of the types text and image_url
                        oneOf: [{type: string, nullable: true}, {type: array, items: {type: object}}]
                      tool_calls: {type: array, items: {type: object}}
                      tool_call_id: {type: string}
      responses:
        "200":
          description: A chat completion, or its chunks, with any tool calls under `tool_calls`
          content:
            application/json: {schema: {type: object, required: [choices]}}
            text/event-stream: {}
        default: {$ref: "#/components/responses/error"}
  /v1/models:
    get:
      summary: The served tasks.
      responses:
        "200": {description: A list in OpenAI's format}
        default: {$ref: "#/components/responses/error"}
  /healthz:
    get:
      summary: Whether the process answers. It needs no token.
      responses: {"200": {description: It does}}
  /readyz:
    get:
      summary: Each task's version, age and store error. It needs no token.
      responses: {"200": {description: At least one task is served}, "503": {description: None is}}
  /metrics:
    get:
      summary: Prometheus metrics.
      responses:
        "200": {description: In the text format}
        default: {$ref: "#/components/responses/error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    task: {name: task, in: path, required: true, schema: {type: string}}
  requestBodies:
    inputs:
      required: true
      content:
        application/json:
          schema: {type: object, required: [inputs], properties: {inputs: {type: object, description: An image is a URL or a data URL}}}
  responses:
    named:
      description: The answer, with the version that gave it
      content:
        application/json:
          schema:
            type: object
            required: [task, version, digest]
            properties: {task: {type: string}, version: {type: integer}, digest: {type: string}}
    error:
      description: What went wrong
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: object, required: [code, message], properties: {code: {type: string}, message: {type: string}}}
