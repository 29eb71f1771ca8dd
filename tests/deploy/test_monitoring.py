"""The dashboard and the alerts, against a real Prometheus that scrapes a daemon under load."""

import contextlib
import json
import math
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import pytest
from harness import MODELS, ROOT, Daemon, run, together, wait_for

DEPLOY = ROOT / "deploy"
PROGRAMS = ROOT / "build/prometheus/usr/bin"
POOL_PAGES = 64

needs_prometheus = pytest.mark.skipif(not PROGRAMS.exists(), reason="./run test unpacks Prometheus, given apt")


class Prometheus(contextlib.AbstractContextManager):
    """With the shipped configuration, but for its target and a quicker pace."""

    def __init__(self, folder, daemon, key):
        (folder / "key").write_text(key + "\n")
        shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
        config = (DEPLOY / "prometheus/prometheus.yml").read_text()
        config = config.replace("/keys/monitor", "key").replace("pagoda:8000", f"127.0.0.1:{daemon.port}")
        (folder / "prometheus.yml").write_text(config.replace("scrape_interval: 5s", "scrape_interval: 250ms"))
        log = folder / "log"
        with log.open("w") as out:
            command = [PROGRAMS / "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
            self.process = subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=out)
        wait_for(lambda: "ready to receive" in log.read_text() or self.process.poll() is not None)
        self.address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def query(self, expression, **more):
        """A value for each series."""
        expression = expression.replace("$instance", ".*").replace("$__rate_interval", "1m")
        parameters = urllib.parse.urlencode({"query": expression, **more})
        with urllib.request.urlopen(f"http://{self.address}/api/v1/query?{parameters}") as response:
            return [float(series["value"][1]) for series in json.load(response)["data"]["result"]]


def load(users, round):
    """Shares a prefix, forks, outgrows the pool, and is refused."""
    prefix = [7 + round % 50] * 100

    def ask(i):
        users[i % 2].complete([*prefix, i], max_tokens=600 if i < 4 else 40, n=2, ignore_eos=True)

    together(ask, range(8))
    users[0].request("GET", "/admin/users")


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    roles = {"first": "user", "second": "user", "prometheus": "monitor"}
    keys = [run("user", "add", n, "--role", role, "--data-dir", folder).stdout.strip() for n, role in roles.items()]
    flags = ["--data-dir", folder, "--kv-tokens", POOL_PAGES * 16, "--threads", 1]
    with Daemon(MODELS / "llama", *flags) as daemon, Prometheus(folder, daemon, keys[2]) as prometheus:
        users = [daemon.using(key) for key in keys[:2]]
        rounds = iter(range(10**6))
        seen_busy = (
            "max_over_time(pagoda_kv_shared_saved_bytes[1m]) > 0 and on () rate(pagoda_user_refusals_total[1m]) > 0"
        )
        wait_for(lambda: load(users, next(rounds)) or prometheus.query(seen_busy))
        scrapes = "count_over_time(up[5m])"
        before = prometheus.query(scrapes)
        load(users, next(rounds))
        wait_for(lambda: prometheus.query(scrapes)[0] > before[0] + 2)
        yield prometheus


def panels():
    return json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]


def test_the_dashboard_is_what_its_script_prints():
    printed = subprocess.check_output([sys.executable, DEPLOY / "grafana/dashboard.py"], text=True)
    assert printed == (DEPLOY / "grafana/dashboard.json").read_text()


@needs_prometheus
@pytest.mark.parametrize("panel", [p for p in panels() if p["type"] != "row"], ids=lambda panel: panel["title"])
def test_every_panel_shows_sensible_values(watched, panel):
    most = {"percentunit": 1, "s": 1000, "bytes": POOL_PAGES * 16 * 2**20}.get(panel["fieldConfig"]["defaults"]["unit"])
    now = time.time()
    peaks = []
    for target in panel["targets"]:
        values = watched.query(target["expr"], time=now)
        assert values and all(math.isfinite(v) and 0 <= v <= (most or math.inf) for v in values), target["expr"]
        peaks += watched.query(f"max_over_time(({target['expr']})[1m:100ms])", time=now)
    assert max(peaks) > 0


@needs_prometheus
def test_the_page_gauges_always_add_up_to_the_pool(watched):
    for function in ["min", "max"]:
        assert watched.query(f"{function}_over_time(sum(pagoda_kv_pages)[1m:100ms])") == [POOL_PAGES]


@needs_prometheus
def test_every_series_that_an_alert_reads_exists(watched):
    names = set(re.findall(r"pagoda_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert names and all(watched.query(name) for name in names)


@needs_prometheus
def test_promtool_accepts_the_configuration_the_alerts_and_a_scrape():
    promtool = PROGRAMS / "promtool"
    subprocess.run([promtool, "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml"], check=True)
    subprocess.run([promtool, "test", "rules", ROOT / "tests/deploy/alerts_test.yml"], check=True)
    with Daemon(MODELS / "llama") as daemon:
        subprocess.run(
            [promtool, "check", "metrics"], input=daemon.request("GET", "/metrics").text, text=True, check=True
        )
