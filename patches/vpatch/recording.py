"""What the recorders share: a clock, the engine's name, and hooks that cannot harm serving."""

from __future__ import annotations

import functools
import os
import time
from typing import Any, Callable

Method = Callable[..., Any]
Decorator = Callable[[Method], Method]
Observer = Callable[..., None]

#: Add it to `time.monotonic_ns()` for a Unix time that never runs backwards.
UNIX_OFFSET_NS = time.time_ns() - time.monotonic_ns()
#: The least time between SIGTERM and SIGKILL for an engine, which is what vLLM gave up to 0.21.0.
GRACE_S = 5.0


def session_of(scheduler: Any) -> str:
    """The random name under which every recorder files this scheduler's rows."""
    if not hasattr(scheduler, "_vpatch_session"):
        scheduler._vpatch_session = os.urandom(8).hex()
    return str(scheduler._vpatch_session)


class Hooks:
    """Makes one recorder's decorators. If it is not `enabled`, they return what they are given.

    A hooked object keeps its recorder in the attribute `slot`. A recorder has a `log`, which is
    turned off by any fault in a hook.
    """

    def __init__(self, enabled: bool, slot: str) -> None:
        self._enabled = enabled
        self._slot = slot

    def custom(self, wrap: Decorator) -> Decorator:
        """A hook whose wrapper is written by hand, and must catch its own faults."""

        def decorator(method: Method) -> Method:
            return functools.wraps(method)(wrap(method)) if self._enabled else method

        return decorator

    def attach(self, open_log: Callable[[], Any], recorder: Callable[[Any, Any], Any]) -> Decorator:
        """A hook for `__init__` that gives the new object `recorder(open_log(), object)`.

        Only `open_log` may raise, so that a wrong path stops start-up.
        """

        def wrap(init: Method) -> Method:
            def attached(owner: Any, *args: Any, **kwargs: Any) -> None:
                init(owner, *args, **kwargs)
                log = open_log()
                try:
                    setattr(owner, self._slot, recorder(log, owner))
                except Exception as fault:
                    log.fail(fault)

            return attached

        return self.custom(wrap)

    def observe(self, before: Observer | None = None, after: Observer | None = None) -> Decorator:
        """A hook that calls `before(recorder, *arguments)` and `after(recorder, result, ...)`."""
        slot = self._slot

        def wrap(method: Method) -> Method:
            def observed(owner: Any, *args: Any, **kwargs: Any) -> Any:
                recorder = getattr(owner, slot, None)
                if recorder is None or not recorder.log.on:
                    return method(owner, *args, **kwargs)
                if before:
                    try:
                        before(recorder, *args, **kwargs)
                    except Exception as fault:
                        recorder.log.fail(fault)
                result = method(owner, *args, **kwargs)
                if after:
                    try:
                        after(recorder, result, *args, **kwargs)
                    except Exception as fault:
                        recorder.log.fail(fault)
                return result

            return observed

        return self.custom(wrap)

    def result(self, observer: Observer) -> Decorator:
        """A hook that calls `observer(recorder, result)`. It is the cheapest, for every step."""
        slot = self._slot

        def wrap(method: Method) -> Method:
            def observed(*args: Any, **kwargs: Any) -> Any:
                result = method(*args, **kwargs)
                recorder = getattr(args[0], slot, None)
                if recorder is not None and recorder.log.on:
                    try:
                        observer(recorder, result)
                    except Exception as fault:
                        recorder.log.fail(fault)
                return result

            return observed

        return self.custom(wrap)

    def close(self, holder: Callable[[Any], Any] = lambda owner: owner) -> Decorator:
        """A hook for `shutdown` that first closes the recorder of `holder(object)`.

        By then vLLM has given up its signal handlers, so a second SIGTERM would lose queued rows.
        """

        def wrap(shutdown: Method) -> Method:
            def closing(owner: Any, *args: Any, **kwargs: Any) -> Any:
                recorder = getattr(holder(owner), self._slot, None)
                if recorder is not None:
                    recorder.close()
                return shutdown(owner, *args, **kwargs)

            return closing

        return self.custom(wrap)

    def grace(self) -> Decorator:
        """A hook for the front end's `shutdown(procs, timeout)` that lets engines end in order.

        From 0.22.0 the default timeout is 0: engines and workers are killed, queued rows and all.
        """

        def wrap(shutdown: Method) -> Method:
            def patient(procs: Any, timeout: float | None = None, *args: Any, **kwargs: Any) -> Any:
                return shutdown(procs, max(timeout or 0, GRACE_S), *args, **kwargs)

            return patient

        return self.custom(wrap)
