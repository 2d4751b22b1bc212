"""An agent's workload on a real server: clean, with each fault planted in turn, and replayed."""

import functools
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from harness import MODEL, NEWEST
from harness.model import model_path
from harness.releases import RECIPES
from harness.server import ENV
from harness.venvs import Venv
from recorded import BLOCK, ROW_WAIT_S, await_trace_rows, prompt, reported_hit, rows
from small_and_alone import small_model
from tool import tool

pytestmark = pytest.mark.cpu_lab

FLAGS = [
    f"--block-size={BLOCK}",
    "--num-gpu-blocks-override=2048",  # so that nothing is evicted
    *small_model(num_hidden_layers=1, hidden_size=64, intermediate_size=64),
]
#: Generating is what takes time on a CPU, so answers are long only where a fault is in them.
#: Those are generated side by side, and sampled, since made-up weights would repeat one token.
TERSE = SimpleNamespace(conversations=4, answer_lengths=[2] * 5, at_once=1, temperature=0)
WORDY = SimpleNamespace(conversations=2, answer_lengths=[128, 128, 2], at_once=2, temperature=1)
CLEAN = {"terse": TERSE, "wordy": WORDY}
#: For each fault, by the pattern that the report should find, the workload that it is planted in.
FAULTS = {"varying_value": "terse", "reordered": "terse", "history": "terse", "answer": "wordy"}
TOOL_LENGTHS = [70, 95, 60, 110, 85]


def text(phase, part, shortest, longest=None):
    """A part has the same length in every phase, and other tokens."""
    return prompt(f"{phase} {part}", random.Random(part).randint(shortest, longest or shortest))


def system_prompt(phase, request):
    clock = text(phase, f"time {request}" if phase == "varying_value" else "time", 12)
    tools = [text(phase, f"tool {n}", length) for n, length in enumerate(TOOL_LENGTHS)]
    if phase == "reordered":
        random.Random(request).shuffle(tools)
    head = text(phase, "role", 70) + clock + text(phase, "rules", 130)
    return head + [token for one in tools for token in one]


def converse(server, phase, shape, number):
    """Yields one conversation's responses. Each answer is a tool call, which a result follows."""
    exchanges = []
    for turn, length in enumerate(shape.answer_lengths):
        request = f"{number}.{turn}"
        tokens = system_prompt(phase, request) + text(phase, f"task {number}", 30, 60)
        for index, (answer, result) in enumerate(exchanges):
            is_blanked = phase == "history" and index < turn - 2
            tokens += answer + (text(phase, "blank", 6) if is_blanked else result)
        response = server.complete(
            tokens,
            max_tokens=length,
            ignore_eos=True,
            return_token_ids=True,
            temperature=shape.temperature,
        )
        answer = response["choices"][0]["token_ids"]
        if phase == "answer":  # The client serialises the call's start in its own way.
            answer = answer[:4] + text(phase, "spacing", 2) + answer[5:]
        exchanges.append((answer, text(phase, f"result {request}", 80, 160)))
        yield response


def hits_on_answers(responses):
    """A conversation's cached tokens in blocks that the turn before filled as it generated."""
    return sum(
        max(0, reported_hit(later) - earlier["usage"]["prompt_tokens"] // BLOCK * BLOCK)
        for earlier, later in zip(responses, responses[1:])
    )


def now():
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def run_phase(server, name):
    since, shape = now(), CLEAN[FAULTS.get(name, name)]
    conversations = [converse(server, name, shape, n) for n in range(shape.conversations)]
    with ThreadPoolExecutor(shape.at_once) as clients:
        turns = [list(clients.map(next, conversations)) for _ in shape.answer_lengths]
    responses = [response for turn in turns for response in turn]
    for response in responses:
        await_trace_rows(server, response["id"])
    prompt_tokens = sum(response["usage"]["prompt_tokens"] for response in responses)
    cached_tokens = sum(map(reported_hit, responses))
    return SimpleNamespace(
        window=[f"--since={since}", f"--until={now()}"],
        requests=len(responses),
        prompt_tokens=prompt_tokens,
        cached_tokens=cached_tokens,
        hit_rate=cached_tokens / prompt_tokens,
        answers_share=sum(map(hits_on_answers, zip(*turns))) / prompt_tokens,
    )


@pytest.fixture(scope="module")
def run(lab):
    env = {"VPATCH_CACHE_TRACE": "trace.jsonl", "VPATCH_TRACE_KEY": "agent-faults" * 4}
    with lab.serve(NEWEST, *FLAGS, env=env, patches=["cache-trace"]) as server:
        phase = functools.cache(functools.partial(run_phase, server))
        yield SimpleNamespace(server=server, trace=server.work / "trace.jsonl", phase=phase)


def slow(name):
    return pytest.param(name, marks=pytest.mark.full)


def summary(run, name):
    """The report on one phase, which must count what the responses counted."""
    phase = run.phase(name)
    (server,) = tool("report", run.trace, *phase.window)["servers"]
    assert server["prompt_tokens"] == phase.prompt_tokens
    assert server["cached_tokens"] == phase.cached_tokens
    assert server["misses"]["unexplained"] == 0
    return server


@pytest.mark.parametrize("name", ["terse", slow("wordy")])
def test_a_clean_workload_is_accused_of_no_fault(run, name):
    server = summary(run, name)
    assert server["prefix_changes"] == []
    assert "prefix_changed" not in [advice["cause"] for advice in server["advice"]]


@pytest.mark.parametrize("fault", ["varying_value", "reordered", "history", slow("answer")])
def test_the_best_advice_names_the_fault_and_predicts_its_gain(run, fault):
    server = summary(run, fault)
    best = max(server["advice"], key=lambda advice: advice["gain"] or 0)
    measured = run.phase(FAULTS[fault]).hit_rate - run.phase(fault).hit_rate
    print(
        f"{fault}: predicted {best['gain']:.1%} for {best.get('pattern')}, measured {measured:.1%}"
    )
    assert measured > 0.05, "the fault must cost more than the tolerance"
    assert (server["best_advice"], best.get("pattern")) == ("prefix_changed", fault)
    assert best["gain"] == pytest.approx(measured, abs=0.05)


def replayed_hit_rate(run, phase, work):
    """Exports a phase, and has vLLM's own benchmark send it to the same server."""
    server, file = run.server, work / "mooncake.jsonl"
    tool("report", run.trace, *phase.window, "--export-mooncake", file)
    venv, recipe, before = Venv(NEWEST), RECIPES[NEWEST], len(rows(server, "trace.jsonl"))
    command = [
        *(venv.python, "-m", recipe.module, "bench", "serve", f"--base-url={server.url}"),
        *(f"--model={MODEL}", f"--tokenizer={model_path(venv)}", "--backend=openai"),
        *(
            "--dataset-name=timed_trace",
            f"--dataset-path={file}",
            f"--num-prompts={phase.requests}",
        ),
        *(f"--timed-trace-chunk-hash-size={BLOCK}", "--timed-trace-sec-multiplier=0.001"),
    ]
    settings = {"PYTHONPATH": str(recipe.shim), "HF_HUB_OFFLINE": "1"}
    env = {**os.environ, **ENV, **recipe.env, **settings}
    subprocess.run(command, env=env, cwd=work, check=True, timeout=600)

    def replayed():
        return rows(server, "trace.jsonl")[before:]

    server.wait_until(lambda: len(replayed()) >= phase.requests, ROW_WAIT_S)
    assert sum(row["prompt_tokens"] for row in replayed()) == phase.prompt_tokens
    rate = sum(row["observed_effective_cached_tokens"] for row in replayed()) / phase.prompt_tokens
    print(
        f"traced {phase.hit_rate:.1%} ({phase.answers_share:.1%} on answers), replayed {rate:.1%}"
    )
    return rate


@pytest.mark.full
def test_an_export_replays_with_the_traced_hit_rate(run, tmp_path):
    phase = run.phase("terse")
    assert replayed_hit_rate(run, phase, tmp_path) == pytest.approx(phase.hit_rate, abs=0.02)


@pytest.mark.full
def test_a_replay_loses_only_the_hits_on_generated_tokens(run, tmp_path):
    """The benchmark makes up each prompt's tokens, so no prompt has what the server answered."""
    phase = run.phase("wordy")
    assert phase.answers_share > 0.05
    expected = phase.hit_rate - phase.answers_share
    assert replayed_hit_rate(run, phase, tmp_path) == pytest.approx(expected, abs=0.02)
