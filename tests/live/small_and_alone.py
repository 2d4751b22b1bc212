"""For servers with several workers or engines."""

import json

from needs import need


def small_model(**more):
    """Flags for made-up weights. The real model's heads cannot be shared out between two."""
    sizes = {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64}
    overrides = json.dumps({**sizes, "num_hidden_layers": 2, **more})
    return ["--load-format=dummy", f"--hf-overrides={overrides}"]


def alone(work):
    """Ray and torch listen on every interface, so they get a network that has only loopback."""
    need("network")
    script = 'ip link set lo up; exec "$@"'
    return ["unshare", "--net", "sh", "-ec", script, "sh", "env", "HF_HUB_OFFLINE=1"]
