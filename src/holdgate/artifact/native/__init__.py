"""Anthropic's Messages API and OpenAI's Responses API, for a model that names one as its `api`.

A version is rendered as a chat request, whatever its API, and a reply is parsed as a chat message. These modules
translate both. The gateway and apps call the same functions, so what is graded is what is served.
"""
