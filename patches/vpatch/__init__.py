"""Runtime of vllm-patch's built-in patches, installed as `vllm._vpatch`.

Each patch installs only the modules that it needs, so this one imports nothing.
"""
