"""The requests that test_dry_engine.py sends to a dry engine. It reads the rows that they leave."""

import gc
import time
import weakref

from dry_engine import BLOCK, DryEngine, attention, configure, mamba, sliding_window
from vllm.v1.request import RequestStatus

PROMPT = list(range(1000, 1000 + 12 * BLOCK + 3))


def hybrid() -> None:
    """A Mamba state is kept only where a prefill paused, so a prompt that forks sooner has none."""
    engine = DryEngine(configure(), 256, attention(), mamba(2 * BLOCK))
    engine.run(engine.request("hybrid-cold", PROMPT, 2))
    engine.run(engine.request("hybrid-same", PROMPT, 2))
    engine.run(engine.request("hybrid-fork", PROMPT[: 8 * BLOCK] + [5] * 40, 2))


def window() -> None:
    """By default only the window at a prompt's end is kept, and then those where prompts fork."""
    engine = DryEngine(configure(), 256, sliding_window(2 * BLOCK))
    engine.run(engine.request("window-cold", PROMPT, 2))
    engine.run(engine.request("window-fork", PROMPT[: 8 * BLOCK] + [5] * 40, 2))


def match_unit() -> None:
    """A hit may end inside a block."""
    engine = DryEngine(configure(prefix_match_unit=BLOCK), 256, attention(), mamba(8 * BLOCK))
    engine.run(engine.request("unit-cold", PROMPT, 2))
    engine.run(engine.request("unit-longer", PROMPT + [5] * 40, 2))


def connector() -> None:
    """This connector claims to hold all of any prompt but its last token."""
    engine = DryEngine(configure("DecodeBenchConnector"), 256, attention())
    engine.run(engine.request("connector-first", PROMPT, 2))
    engine.run(engine.request("connector-longer", PROMPT + [5] * 100, 2))


def streamed_input() -> None:
    """Three pieces of 20, 30 and 40 tokens, each answered with 3, and then the mark of the end."""
    engine = DryEngine(configure(), 256, attention())
    for length in (20, 30, 40):
        engine.scheduler.add_request(engine.request("streamed", PROMPT[:length], 3, resumable=True))
        for _ in range(3):
            engine.step()
    engine.scheduler.add_request(engine.request("streamed", [0], 1))


def delayed_free() -> None:
    """As a prefill engine's connector does, it holds the blocks until they have been read."""
    engine = DryEngine(configure("DecodeBenchConnector"), 256, attention())
    connector = engine.scheduler.connector
    for name in ("request_finished", "request_finished_all_groups"):
        setattr(connector, name, lambda request, _: ("held" in request.request_id, None))
    engine.run(held := engine.request("held", PROMPT, 1))
    time.sleep(0.2)
    engine.run(engine.request("meanwhile", [5] * 40, 1))
    engine.scheduler.finish_requests(held.request_id, RequestStatus.FINISHED_ABORTED)
    engine.step(finished_sending={held.request_id})


def abort_while_loading() -> None:
    """Its first two blocks are cached here, and room for the rest evicts another request's."""
    engine = DryEngine(configure("DecodeBenchConnector"), 17, attention())
    connector = engine.scheduler.connector
    loading = engine.request("loading", PROMPT, 1)
    connector.get_num_new_matched_tokens = lambda request, local: (
        (request.num_tokens - 1 - local, True) if request is loading else (0, False)
    )
    connector.update_state_after_alloc = lambda *_: None
    engine.run(engine.request("filler", [5] * (12 * BLOCK + 1), 1))
    engine.run(engine.request("start", PROMPT[: 2 * BLOCK + 1], 1))
    engine.scheduler.add_request(loading)
    engine.step()
    assert loading.status == RequestStatus.WAITING_FOR_REMOTE_KVS
    engine.scheduler.finish_requests(loading.request_id, RequestStatus.FINISHED_ABORTED)
    engine.step(finished_recving={loading.request_id})
    engine.run(engine.request("after-loading", PROMPT, 1))


def dropped() -> None:
    """As after `del llm`, with a request still running."""
    engine = DryEngine(configure(), 256, attention())
    engine.scheduler.add_request(engine.request("dropped", PROMPT, 9))
    engine.step()
    alive = weakref.ref(engine.scheduler)
    del engine
    gc.collect()
    assert alive() is None


if __name__ == "__main__":
    for scenario in (hybrid, window, match_unit, connector, streamed_input):
        scenario()
    for scenario in (delayed_free, abort_while_loading, dropped):
        scenario()
