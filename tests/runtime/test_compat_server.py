"""What `compat/server.py` and the gate assume of vLLM's API server, in every listed release."""

import ast
import contextvars
import re
import zipfile
from types import SimpleNamespace

import pytest
from harness import RELEASES
from install_rig import release as wheel_of
from vpatch.compat import server
from vpatch.replay_mark import REPLAY_MARK


class Wheel:
    def __init__(self, version):
        self.release = tuple(map(int, version.split(".")[:3]))
        self._zip = zipfile.ZipFile(wheel_of(version))

    def source(self, *prefixes):
        """The joined text of the modules whose paths in the package start so."""
        wanted = tuple(f"vllm/{prefix}" for prefix in prefixes)
        names = [name for name in self._zip.namelist() if name.startswith(wanted)]
        return "\n".join(self._zip.read(name).decode() for name in names if name.endswith(".py"))


@pytest.fixture(scope="module", params=RELEASES)
def wheel(request):
    return Wheel(request.param)


def functions(source, name):
    return [node for node in ast.walk(ast.parse(source)) if getattr(node, "name", None) == name]


def test_serve_http_only_reads_from_the_app_and_does_not_wait_before_it_is_set_up(wheel):
    launcher = wheel.source("entrypoints/launcher.py", "entrypoints/launchers/launcher.py")
    (serve_http,) = functions(launcher, "serve_http")
    assert isinstance(serve_http, ast.AsyncFunctionDef)
    assert serve_http.args.args[0].arg == "app"
    assert not re.search(r"\bapp\.\w+ = ", launcher)
    body = ast.get_source_segment(launcher, serve_http)
    assert body.index("server.serve(") < body.index("await ")


def test_the_app_has_its_engine_its_root_path_and_a_caller_with_the_arguments(wheel):
    entrypoints = wheel.source("entrypoints/")
    assert "state.engine_client = engine_client" in entrypoints
    assert "app.root_path = args.root_path" in entrypoints
    assert re.search(r"await serve_http\(\s+app,[^)]*host=args\.host", entrypoints)
    assert re.search(r"max_model_len=(self\.)?(model_config\.)?max_model_len", entrypoints)


def test_the_api_key_comes_from_where_we_look(wheel):
    entrypoints = wheel.source("entrypoints/")
    flag_wins = bool(re.search(r"args\.api_key or \[?envs\.VLLM_API_KEY", entrypoints))
    assert flag_wins == (wheel.release >= server.KEY_FLAG_BEATS_VARIABLE)
    assert flag_wins or "envs.VLLM_API_KEY or args.api_key" in entrypoints


def test_a_replay_can_be_marked(wheel):
    entrypoints = wheel.source("entrypoints/")
    reads_header = 'raw_request.headers.get("X-Request-Id"' in entrypoints
    assert reads_header == (wheel.release >= server.REQUEST_ID_HEADER)
    if not reads_header:
        for name in ("chat", "completion"):
            handler = wheel.source(f"entrypoints/openai/serving_{name}.py")
            (call,) = [
                node
                for node in ast.walk(ast.parse(handler))
                if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "generate"
            ]
            assert len(call.args) == 3
            assert call.args[2].id.startswith("request_id")


def test_each_data_parallel_engine_can_be_counted_and_addressed(wheel):
    engine, client = map(wheel.source, ("v1/engine/async_llm.py", "v1/engine/core_client.py"))
    if "class DPAsyncMPClient" in client:
        assert "self.engine_core = " in engine
        assert re.search(r"self\.core_engines\b.* = ", client)
    signatures = "".join(ast.dump(node.args) for node in functions(engine, "generate"))
    assert ("data_parallel_rank" in signatures) == (wheel.release >= server.RANK_ARGUMENT)
    reads_header = "X-data-parallel-rank" in wheel.source("entrypoints/")
    assert reads_header == (wheel.release >= server.RANK_HEADER)


def test_the_cache_can_be_described(wheel):
    config = wheel.source("config.py", "config/cache.py")
    for name in ("enable_prefix_caching", "num_gpu_blocks", "block_size"):
        assert re.search(rf"^ +(self\.)?{name}(: .*)? = ", config, re.MULTILINE), name
    assert '"vllm:cache_config_info"' in wheel.source("engine/metrics.py", "v1/metrics/loggers.py")
    if wheel.release >= (0, 8, 5):
        assert "self.vllm_config = " in wheel.source("v1/engine/async_llm.py")


def test_a_missing_chat_template_is_reported_in_the_words_that_we_look_for(wheel):
    joined_literals = re.sub(r'"\s+"', "", wheel.source("entrypoints/", "renderers/"))
    assert server.NO_CHAT_TEMPLATE in joined_literals


def test_the_rust_front_end_is_chosen_by_the_variable_that_we_read(wheel):
    has_one = "RustFrontendProcessManager" in wheel.source("entrypoints/cli/serve.py")
    assert has_one == (wheel.release >= (0, 22, 0))
    assert has_one == ('"VLLM_USE_RUST_FRONTEND":' in wheel.source("envs.py"))


@pytest.mark.parametrize(
    ("release", "replayed"),
    [
        ((0, 6, 3), (f"chat-{REPLAY_MARK}-1", {})),
        ((0, 11, 0), ("chat-1", {"data_parallel_rank": 1})),
        ((0, 11, 1), ("chat-1", {})),
    ],
)
def test_a_header_that_a_release_ignores_is_made_up_for_in_replays_only(release, replayed):
    engine = SimpleNamespace(
        generate=lambda prompt, params, request_id, **options: (request_id, options),
        engine_core=SimpleNamespace(core_engines=[b"0", b"1"]),
    )
    app = SimpleNamespace(state=SimpleNamespace(engine_client=engine))
    api = server.ApiServer(app, app, SimpleNamespace(), release)

    def replay():
        api.begin_replay(engine=1)
        return engine.generate("prompt", "params", "chat-1")

    assert contextvars.copy_context().run(replay) == replayed
    assert engine.generate("prompt", "params", "chat-1") == ("chat-1", {})
