"""`watch` and examples/monitoring, with a real Prometheus and a real server with two engines."""

import json
import math
import re
import subprocess
from collections import Counter
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from harness import MODEL, NEWEST, REPO
from harness.server import free_port
from needs import need
from recorded import BLOCK, prompt
from small_and_alone import small_model
from tool import tool
from watching import Service, watching

pytestmark = pytest.mark.cpu_lab

DASHBOARD = REPO / "examples/monitoring/dashboard.json"
ALERTS = REPO / "examples/monitoring/alerts.yml"
FLAGS = [
    "--data-parallel-size=2",
    "--api-server-count=1",
    f"--block-size={BLOCK}",
    "--num-gpu-blocks-override=32",
    "--max-model-len=448",
]
PATCHES = ["cache-trace", "step-timing"]


class Prometheus(Service):
    @classmethod
    def scraping(cls, target_port, work):
        job = {"job_name": "vllm", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        (work / "prometheus.yml").write_text(json.dumps(config))
        port = free_port()
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += [f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"]
        return cls(subprocess.Popen(command, cwd=work, stderr=subprocess.PIPE, text=True), port)

    def query(self, expression):
        status, text = self.get(f"/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, f"{expression}: {text}"
        return [
            (one["metric"], float(one["value"][1])) for one in json.loads(text)["data"]["result"]
        ]

    def wait_requests(self, count):
        self.wait_for(lambda: self.get("/-/ready")[0], 200)
        self.wait_for(lambda: self.query("sum(vllm_patch_requests_total)"), [({}, count)])


def send(server, *requests):
    """Each request is an engine's rank and a prompt. Returns how many there were."""
    for rank, tokens in requests:
        body = {"model": MODEL, "prompt": tokens, "max_tokens": 4, "ignore_eos": True}
        reply = server.request("POST", "/v1/completions", body, {"X-data-parallel-rank": str(rank)})
        assert reply.status == 200, reply.body
    return len(requests)


def panel_queries():
    """The dashboard's queries, with its variables filled in as Grafana would."""
    return [
        target["expr"].replace("$__rate_interval", "5m").replace("$instance", ".*")
        for panel in json.loads(DASHBOARD.read_text())["panels"]
        for target in panel["targets"]
    ]


@pytest.fixture(scope="module")
def run(lab, tmp_path_factory):
    need("prometheus")
    logs, work = tmp_path_factory.mktemp("logs"), tmp_path_factory.mktemp("prometheus")
    env = {
        "VPATCH_CACHE_TRACE": str(logs / "trace.jsonl"),
        "VPATCH_STEP_LOG": str(logs / "steps.jsonl"),
        "VLLM_CPU_SIM_MULTI_NUMA": "0",
    }
    system, document = prompt("system", 2 * BLOCK), prompt("document", 9 * BLOCK + 5)
    dated = [system + prompt(f"date {day}", 3) + document for day in range(3)]
    fillers = [prompt(f"filler {number}", 12 * BLOCK) for number in range(3)]
    with watching(logs) as watch, Prometheus.scraping(watch.port, work) as prometheus:
        with lab.serve(NEWEST, *FLAGS, *small_model(), env=env, patches=PATCHES) as server:
            # A rate needs a scrape from before the traffic that it is to show.
            count = send(server, (0, system), (1, system))
            prometheus.wait_requests(count)
            count += send(server, (0, dated[0]), (0, dated[0]), (1, dated[0]))
            (logs / "trace.jsonl").rename(logs / "trace.jsonl.1")
            count += send(server, *[(0, one) for one in [*dated[1:], *fillers, dated[2]]])
        prometheus.wait_requests(count)
        yield SimpleNamespace(watch=watch, prometheus=prometheus, report=tool("report", logs))


def promtool(*arguments, **options):
    need("promtool")
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_query_of_the_dashboard_has_data(run):
    answers = {query: run.prometheus.query(query) for query in panel_queries()}
    assert answers
    empty = [query for query, found in answers.items() if all(math.isnan(v) for _, v in found)]
    assert empty == []


def test_every_series_that_a_rule_reads_is_there(run):
    selectors = set(re.findall(r"(?<![:\w])vllm_patch_\w+(?:\{.*?\})?", ALERTS.read_text()))
    assert selectors
    assert [selector for selector in selectors if not run.prometheus.query(selector)] == []


def test_the_tokens_are_those_of_the_report(run):
    def scraped(metric, by):
        found = run.prometheus.query(f"sum by ({by}) (vllm_patch_{metric})")
        return +Counter({labels[by]: value for labels, value in found})

    assert sorted(cache["dp_rank"] for cache in run.report["caches"]) == [0, 1]
    for cache in run.report["caches"]:
        wanted = Counter(cache["misses"], local_hit=cache["live"]["cached_tokens"])
        assert scraped(f'prompt_tokens_total{{dp_rank="{cache["dp_rank"]}"}}', "result") == +wanted
    (server,) = run.report["servers"]
    changes = {change["pattern"]: change["tokens"] for change in server["prefix_changes"]}
    assert scraped("prefix_changed_tokens_total", "pattern") == changes
    results = scraped("prompt_tokens_total", "result")
    assert sum(results.values()) == server["prompt_tokens"]
    assert set(results) >= {"local_hit", "first_seen", "prefix_changed", "evicted", "other_engine"}


def test_each_engine_names_its_patches(run):
    found = run.watch.samples("applied_patch_info")
    named = {(labels["dp_rank"], labels["patch"]) for labels, _ in found}
    assert named >= {(rank, patch) for rank in "01" for patch in PATCHES}


def test_promtool_accepts_the_metrics(run):
    assert promtool("check", "metrics", input=run.watch.text()) == ""


def test_promtool_accepts_the_rules():
    assert "SUCCESS" in promtool("check", "rules", ALERTS)


#: Each series' values, one a minute for two hours.
HEALTHY = {
    'prompt_tokens_total{result="local_hit"}': "0+60000x120",
    'prompt_tokens_total{result="first_seen"}': "0+20000x120",
    'prompt_tokens_total{result="prefix_changed"}': "0+1000x120",
    "requests_total{}": "0+60x120",
    'predicted_hit_ratio{capacity="1x"}': "0.7x120",
    'predicted_hit_ratio{capacity="2x"}': "0.75x120",
    'stall_seconds_total{during="serving"}': "0x120",
    'stall_seconds_total{during="warm_up"}': "0+10x120",
    "dropped_rows_total{}": "7x120",
    'applied_patch_info{instance="a",patch="p",revision="1"}': "1x120",
    'applied_patch_info{instance="b",patch="p",revision="1"}': "1x120",
}
FAULTS = {
    "VllmHitRateFell": {'prompt_tokens_total{result="local_hit"}': "0+60000x79 4800000x40"},
    "VllmPrefixesChange": {'prompt_tokens_total{result="prefix_changed"}': "0+40000x120"},
    "VllmCacheTooSmall": {'predicted_hit_ratio{capacity="2x"}': "0.9x120"},
    "VllmStallsWhileServing": {'stall_seconds_total{during="serving"}': "0x115 20x4"},
    "VllmLogRowsDropped": {"dropped_rows_total{}": "0x115 3x4"},
    "VllmPatchRevisionsDiffer": {
        'applied_patch_info{instance="c",patch="p",revision="2"}': "1x120"
    },
}


def test_each_alert_fires_on_its_own_fault_and_on_no_other(tmp_path):
    def case(changes, *alerts):
        series = [
            {"series": "vllm_patch_" + name.replace("{", '{job="vllm",'), "values": values}
            for name, values in {**HEALTHY, **changes}.items()
        ]
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "2h",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts],
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}

    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"] if "alert" in rule} == set(FAULTS)
    idle = {name: "5x120" for name in HEALTHY if name.startswith(("prompt_tokens", "requests"))}
    cases = [case({}), case({**idle, **FAULTS["VllmCacheTooSmall"]})]
    cases += [case(changes, alert) for alert, changes in FAULTS.items()]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test.yml")
