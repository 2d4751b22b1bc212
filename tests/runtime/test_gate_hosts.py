"""Each way to start vLLM other than `serve_http` is gated, or says why it cannot be."""

import argparse
import asyncio
from types import SimpleNamespace

import pytest
from gate_rig import ORDER, App, get, sent, serve, settled
from vpatch.compat import launch
from vpatch.gate import hooks
from vpatch.gate.middleware import PrecacheGate

pytestmark = pytest.mark.usefixtures("env")


class Framework:
    """Builds its middleware when it is first called, as Starlette does."""

    def __init__(self, app):
        self.app, self.state, self.root_path = app, app.state, None
        self.middleware_stack = None

    def build_middleware_stack(self):
        return self.app

    async def __call__(self, scope, receive, send):
        self.middleware_stack = self.middleware_stack or self.build_middleware_stack()
        await self.middleware_stack({**scope, "app": self}, receive, send)


def built(app):
    return hooks.build_app(lambda args: Framework(app))(argparse.Namespace(api_key="key"))


async def init_app_state(engine_client, state, args):
    return True


def init(state):
    return asyncio.run(hooks.init_app_state(init_app_state)(None, state=state, args=None))


@pytest.mark.parametrize("gated", [built, PrecacheGate, lambda app: PrecacheGate(built(app))])
def test_an_app_that_a_host_serves_itself_is_held_and_warmed_once(gated):
    async def visit(host):
        return (await get(host, "/v1/models")).status, await settled(host)

    first, (last, report) = asyncio.run(visit(gated(app := App())))
    assert (first, last, report["state"], sent(app)) == (503, 200, "ready", ORDER)


def test_vllms_own_app_has_its_key_and_is_warmed_once_under_serve_http(env):
    env["PRECACHE_REQUIRE"] = "1"
    host = built(app := App())
    assert init(host.state)
    assert (serve(host, api_key="key")[0], sent(app)) == (200, ORDER)
    asyncio.run(settled(built(app := App())))
    assert app.requests[0].headers["authorization"] == "Bearer key"


def test_an_early_release_sets_its_state_up_with_no_await():
    assert (
        hooks.init_app_state(lambda engine, config, state: "done")(0, 0, built(App()).state)
        == "done"
    )


def test_the_warm_up_begins_when_start_up_ends_and_stops_at_shutdown():
    app = App(lambda request: asyncio.sleep(3600))

    async def host(scope, receive, send):
        if scope["type"] != "lifespan":
            return await app(scope, receive, send)
        await asyncio.sleep(0.05)
        assert not app.requests
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await asyncio.sleep(0.05)

    async def shut_down():
        while not app.requests:
            await asyncio.sleep(0.001)
        return {"type": "lifespan.shutdown"}

    async def live():
        await PrecacheGate(host)({"type": "lifespan"}, shut_down, lambda _: asyncio.sleep(0))
        return app.in_flight

    assert asyncio.run(asyncio.wait_for(live(), 60)) == 0


def test_the_supervisor_waits_for_each_servers_gate(monkeypatch):
    monkeypatch.setattr(launch, "uses_rust_front_end", lambda: False)

    async def probe(session, args, port, path, conn_err_failure_threshold):
        return path in session

    def is_up(*answering):
        hooked = hooks.probe_endpoint(probe)
        return asyncio.run(hooked(answering, None, 1, "/health", conn_err_failure_threshold=1))

    assert [is_up("/health"), is_up("/vpatch/ready")] == [False, False]
    assert is_up("/health", "/vpatch/ready")


def without_engine():
    app = App()
    app.state.engine_client = None
    return serve(app, lambda served: asyncio.sleep(0, served is app))


@pytest.mark.parametrize(
    ("start", "server"),
    [
        (lambda: hooks.serve_grpc(bool)(1), "the gRPC server"),
        (lambda: hooks.run_multi_api_server(bool)(1), "the Rust front end"),
        (lambda: hooks.run_headless(bool)(1), "the Rust front end"),
        (without_engine, "a server that has no engine"),
        (lambda: init(SimpleNamespace()), "a host that does not serve vLLM's app"),
    ],
)
def test_a_server_with_no_place_for_the_gate(env, monkeypatch, caplog, start, server):
    monkeypatch.setattr(launch, "uses_rust_front_end", lambda: True)
    assert start() is True
    assert f"cannot run in {server}" in caplog.text
    env["PRECACHE_REQUIRE"] = "1"
    with pytest.raises(hooks.CannotRun, match=f"{server}, but is required by PRECACHE_REQUIRE"):
        start()


def test_a_required_gate_may_be_elsewhere(env, monkeypatch, caplog):
    env["PRECACHE_REQUIRE"] = "1"
    monkeypatch.setattr(launch, "uses_rust_front_end", lambda: False)
    assert hooks.run_headless(bool)(1)
    assert "the gate must be on in its API server" in caplog.text
    env["VPATCH_GATE_BY_HOST"] = "1"
    assert init(SimpleNamespace())


def test_a_host_that_drives_the_engine_stops_as_soon_as_that_is_certain(env):
    env["PRECACHE_REQUIRE"] = "1"
    create, request = hooks.create_engine(bool), hooks.add_request(bool)
    with pytest.raises(hooks.CannotRun, match=r"drives the engine itself.*VPATCH_GATE_BY_HOST"):
        create(1)
    build = hooks.build_app(lambda args: Framework(App()))  # It has imported vLLM's server.
    assert create(1)
    with pytest.raises(hooks.CannotRun, match="drives the engine itself"):
        request(1)
    build(None)
    assert request(1)


def test_such_a_host_is_warned_once_if_the_gate_is_not_required(env, caplog):
    assert hooks.create_engine(bool)(1) and hooks.add_request(bool)(1)
    assert caplog.text.count("cannot run in a host that drives the engine") == 1


def test_auto_chooses_the_front_end_that_has_the_gate():
    assert hooks.outside_rollout_scope(lambda: None)() == "precache-gate is on"
