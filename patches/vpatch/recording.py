"""What the recorders share: a clock, the engine's name, and hooks that cannot harm serving."""

from __future__ import annotations

import functools
import os
import time
import weakref
from typing import Any, Callable

from .ending import at_end
from .rowlog import RowLog

Method = Callable[..., Any]
Decorator = Callable[[Method], Method]
Observer = Callable[..., None]

#: Add it to `time.monotonic_ns()` for a Unix time that never runs backwards.
UNIX_OFFSET_NS = time.time_ns() - time.monotonic_ns()


def session_of(scheduler: Any) -> str:
    """The random name under which every recorder files this scheduler's rows."""
    if not hasattr(scheduler, "_vpatch_session"):
        scheduler._vpatch_session = os.urandom(8).hex()
    return str(scheduler._vpatch_session)


def wrap_method(owner: Any, name: str, wrap: Decorator) -> None:
    """Hooks one object's method, outside whatever its class and subclasses do.

    The hook does not keep the object alive, and sees a method that its class gets later.
    """
    kind, alive = type(owner), weakref.ref(owner)
    getattr(owner, name)  # if it is missing, that shows now

    def of_class(*args: Any, **kwargs: Any) -> Any:
        return getattr(kind, name)(alive(), *args, **kwargs)

    setattr(owner, name, wrap(vars(owner).get(name, of_class)))


def watch(
    owner: Any,
    name: str,
    log: RowLog[Any],
    before: Observer | None = None,
    after: Observer | None = None,
    always: bool = False,
) -> None:
    """Calls `before(*arguments)` and `after(result, *arguments)` while `log` is on, or `always`."""

    def wrap(method: Method) -> Method:
        def watched(*args: Any, **kwargs: Any) -> Any:
            if before and (log.on or always):
                try:
                    before(*args, **kwargs)
                except Exception as fault:
                    log.fail(fault)
            result = method(*args, **kwargs)
            if after and (log.on or always):
                try:
                    after(result, *args, **kwargs)
                except Exception as fault:
                    log.fail(fault)
            return result

        return watched

    wrap_method(owner, name, wrap)


class Hooks:
    """Makes one recorder's decorators. If it is not `enabled`, they return what they are given.

    A hooked object keeps its recorder in the attribute `slot`. A recorder has a `log`, which is
    turned off by any fault in a hook, and a `close`. It must not keep that object alive.
    """

    def __init__(self, enabled: bool, slot: str) -> None:
        self._enabled = enabled
        self._slot = slot

    def custom(self, wrap: Decorator) -> Decorator:
        """A hook whose wrapper is written by hand, and must catch its own faults."""

        def decorator(method: Method) -> Method:
            return functools.wraps(method)(wrap(method)) if self._enabled else method

        return decorator

    def attach(
        self,
        open_log: Callable[[], Any],
        recorder: Callable[[Any, Any], Any],
        holder: Callable[[Any], Any] = lambda owner: owner,
    ) -> Decorator:
        """A hook for `__init__` that gives `holder(new object)` its recorder."""

        def wrap(init: Method) -> Method:
            def attached(owner: Any, *args: Any, **kwargs: Any) -> None:
                init(owner, *args, **kwargs)
                self._start(holder(owner), open_log, recorder)

            return attached

        return self.custom(wrap)

    def _start(
        self, owner: Any, open_log: Callable[[], Any], make: Callable[[Any, Any], Any]
    ) -> None:
        """Gives `owner` the recorder `make(open_log(), owner)`, or has the one it has look again.

        A subclass may have replaced its parts since. Only `open_log` may raise, so that a wrong
        path stops start-up.
        """
        recorder = getattr(owner, self._slot, None)
        if recorder is None and hasattr(owner, self._slot):
            return  # it has failed, and said so
        log = recorder.log if recorder else open_log()
        try:
            if recorder:
                recorder.bind(owner)
            else:
                setattr(owner, self._slot, None)
                recorder = make(log, owner)
                setattr(owner, self._slot, recorder)
                at_end(recorder.close, of=owner)
        except Exception as fault:
            log.fail(fault)
            log.close()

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
