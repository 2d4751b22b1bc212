"""The requests that test_dry_engine.py sends to a dry engine. It reads the rows that they leave."""

from dry_engine import BLOCK, DryEngine, attention, configure, mamba

PROMPT = list(range(1000, 1000 + 12 * BLOCK + 3))


def hybrid() -> None:
    """A Mamba state is kept only where a prefill paused, so a prompt that forks sooner has none."""
    engine = DryEngine(configure(), 256, attention(), mamba(2 * BLOCK))
    engine.run(engine.request("hybrid-cold", PROMPT, 2))
    engine.run(engine.request("hybrid-same", PROMPT, 2))
    engine.run(engine.request("hybrid-fork", PROMPT[: 8 * BLOCK] + [5] * 40, 2))


def connector() -> None:
    """This connector claims to hold all of any prompt but its last token."""
    engine = DryEngine(configure("DecodeBenchConnector"), 256, attention())
    engine.run(engine.request("connector-first", PROMPT, 2))
    engine.run(engine.request("connector-longer", PROMPT + [5] * 100, 2))


if __name__ == "__main__":
    hybrid()
    connector()
