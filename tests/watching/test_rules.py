"""The alert rules, under promtool, and their pages."""

import json
import re
import subprocess

import pytest

from tests.watching.servers import ALERTS, ROOT, rules

GATEWAY, HPC, RED = 'service="gateway"', 'cluster="hpc"', 'team="red"'
CHAT = 'team="red", endpoint="chat"'
DRAINED = {f"cluster_drained{{{HPC}}}": "1x200"}
HELD = {f"cluster_allocated{{{HPC}}}": "2x200"}


def above(metric, limit):
    return [{metric: f"{limit + 1}x200"}], [{metric: f"{limit}x200"}, {metric: f"0x180 {limit + 1}x20"}]


def cluster_cases(metric):
    down = {f"{metric}{{{HPC}}}": "0x200"}
    return [down, down | DRAINED | HELD], [{f"{metric}{{{HPC}}}": "1x200"}, down | DRAINED]


def responses(failed, answered):
    name = f"http_responses_total{{{GATEWAY}, class="
    return {f'{name}"5xx"}}': f"0+{failed}x200", f'{name}"2xx"}}': f"0+{answered}x200"}


def inference(kind, errors):
    return {
        f'router_errors_total{{{CHAT}, kind="{kind}"}}': f"0+{errors}x200",
        f"router_requests_total{{{CHAT}}}": "0+100x200",
    }


def samples(idle):
    return {
        f'gpu_use_ratio_bucket{{{RED}, le="0.05"}}': f"0+{idle}x200",
        f"gpu_use_ratio_count{{{RED}}}": "0+10x200",
    }


def replicas(metric, first, second, labels=GATEWAY):
    return {f'{metric}{{{labels}, instance="a"}}': first, f'{metric}{{{labels}, instance="b"}}': second}


def connected(to, value):
    return {f'connected{{{GATEWAY}, to="{to}"}}': f"{value}x200"}


def certificate(days):
    return {f'certificate_expiry_timestamp_seconds{{{GATEWAY}, certificate="own"}}': f"{days * 86400}x200"}


GONE = "1x20 stale"
# For each alert: series with which it fires after three hours, and series with which it does not. A step is a minute.
CASES = {
    "ServiceDown": (
        [replicas("build_info", GONE, GONE)],
        [replicas("build_info", GONE, "1x200"), replicas("build_info", GONE, "1x179 stale")],
    ),
    "ReplicaDown": (
        [{'up{job="ml/crossdock"}': "0x200"}],
        [{'up{job="ml/crossdock"}': "1x175 0x20"}, {'up{job="other"}': "0x200"}],
    ),
    "PostgresUnreachable": ([connected("postgres", 0)], [connected("postgres", 1) | connected("nats", 0)]),
    "NatsUnreachable": ([connected("nats", 0)], [connected("nats", 1) | connected("postgres", 0)]),
    "NoLeader": (
        [replicas("leader", "0x200", "0x200") | connected("postgres", 1)],
        [
            replicas("leader", "0x200", "1x200") | connected("postgres", 1),
            replicas("leader", "0x200", "0x200") | connected("postgres", 0),
        ],
    ),
    "ApiErrors": ([responses(10, 90)], [responses(4, 96), responses(0.5, 0), responses(0, 0)]),
    "CertificateExpiring": ([certificate(13), certificate(0)], [certificate(15)]),
    "MetricsMissing": above(f"scrape_failures{{{GATEWAY}}}", 0),
    "OutboxStuck": above(f"outbox_age_seconds{{{GATEWAY}}}", 60),
    "ConsumerLagging": above(f'consumer_lag_seconds{{{GATEWAY}, consumer="scheduler"}}', 60),
    "DeadLetters": above(f"dead_letters{{{GATEWAY}}}", 0),
    "WebhookBacklog": above(f"webhook_backlog_age_seconds{{{RED}}}", 3600),
    "LauncherSilent": cluster_cases("cluster_launcher_up"),
    "ClusterDown": cluster_cases("cluster_up"),
    "LongQueueWait": above(f'queue_longest_wait_seconds{{{RED}, queue="gpu", stage="cluster"}}', 12 * 3600),
    "GpusIdle": ([samples(6)], [samples(4)]),
    "InferenceErrors": (
        [inference("engine_lost", 6), inference("unavailable", 6)],
        [inference("engine_lost", 4), inference("rate_limited", 50)],
    ),
}


def test_each_alert_has_a_page_and_cases_and_each_page_an_alert():
    names = [rule["alert"] for rule in rules()]
    assert sorted(page.stem for page in (ROOT / "docs/alerts").iterdir()) == sorted(names)
    assert [f"Crossdock{name}" for name in CASES] == names
    for rule in rules():
        page = f"alerts/{rule['alert']}.md"
        assert rule["annotations"]["runbook"] == f"docs/{page}"
        assert f"]({page})" in (ROOT / "docs/monitoring.md").read_text()
        assert re.findall(r"^#+ (.*)", (ROOT / "docs" / page).read_text(), re.M) == [
            rule["alert"],
            "Check",
            "Mend",
        ]


@pytest.mark.slow
@pytest.mark.labs
@pytest.mark.parametrize("name", CASES)
def test_an_alert_fires_when_it_should_and_not_otherwise(name, prometheus_programs, tmp_path):
    def case(series, firing):
        count = f'count(ALERTS{{alertname="Crossdock{name}", alertstate="firing"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [
                {"series": each if each.startswith("up{") else f"crossdock_{each}", "values": values}
                for each, values in series.items()
            ],
            "promql_expr_test": [
                {"expr": count, "eval_time": "181m", "exp_samples": [{"labels": "{}", "value": firing}]}
            ],
        }

    loud, quiet = CASES[name]
    tests = [*(case(each, 1) for each in loud), *(case(each, 0) for each in quiet)]
    alone = [rule for rule in rules() if rule["alert"] == f"Crossdock{name}"]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": name, "rules": alone}]}))
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": tests}))
    command = [prometheus_programs / "promtool", "test", "rules", tmp_path / "cases.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.labs
def test_promtool_accepts_the_file(prometheus_programs):
    command = [prometheus_programs / "promtool", "check", "rules", ALERTS]
    assert (
        f"SUCCESS: {len(CASES)} rules found" in subprocess.run(command, capture_output=True, text=True).stdout
    )
