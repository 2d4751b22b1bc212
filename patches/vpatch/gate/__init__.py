"""precache-gate: holds readiness at 503 while prompts are replayed through the server's own app.

`hooks` is what the edits to vLLM call. It puts `layer` in front of the app and starts `warming`,
which takes prompts from `synthetic` and `dataset` and has `replay` send them. After the synthetic
ones, `rehearsal` goes down the `paths`. `middleware` is the same layer, for a host's own app.
"""
