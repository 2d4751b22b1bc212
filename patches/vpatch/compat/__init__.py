"""Everything that differs between vLLM releases. No module outside this package knows of one."""
