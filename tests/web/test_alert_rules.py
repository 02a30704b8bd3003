import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

RULES = Path(__file__).parents[2] / "docs" / "prometheus-rules.yml"
# For each alert: a series, its values when all is well, and its values in trouble.
CASES = {
    "YoufeedUnreachable": ('up{job="youfeed"}', "1x30", "0x30"),
    "YoufeedCannotStore": ('youfeed_database_trouble{cause="disk_full"}', "0x30", "1x30"),
    "YoufeedNoWorker": ("youfeed_workers", "1x30", "0x30"),
    "YoufeedBehindSchedule": ("youfeed_overdue_feeds", "5x30", "50x30"),
    "YoufeedFeedChangedHands": ('youfeed_feed_warnings{code="changed_hands"}', "0x30", "1x30"),
    "YoufeedShortage": ('youfeed_our_troubles_total{shortage="ports"}', "7x30", "0+5x30"),
    "YoufeedOverloaded": ("youfeed_shed_requests_total", "7x30", "0+5x30"),
    "YoufeedClockStepped": ("youfeed_clock_steps_total", "1x30", "1x20 2x10"),
    "YoufeedStoriesBehind": ("youfeed_story_lag_seconds", "2x30", "0+20x30"),
    "YoufeedWebhookBehind": ('youfeed_webhook_lag_seconds{webhook="1"}', "2x30", "0+60x30"),
}


async def test_the_rules_name_only_metrics_that_we_publish(app):
    published = await (await app.http.get("/metrics")).text()
    for name in set(re.findall(r"youfeed_\w+", RULES.read_text())):
        assert f"# TYPE {name} " in published


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
@pytest.mark.slow
def test_each_alert_fires_in_its_trouble_and_only_then(tmp_path):
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(CASES)

    def case(alert, series, values, fires):
        firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
        return {
            "input_series": [
                {"series": series, "values": values},
                {"series": 'youfeed_feeds{state="active"}', "values": "1000x30"},
            ],
            "interval": "1m",
            "promql_expr_test": [
                {"expr": firing, "eval_time": "25m", "exp_samples": [{"value": fires}]}
            ],
        }

    tests = [
        case(alert, series, values, fires)
        for alert, (series, *both) in CASES.items()
        for fires, values in enumerate(both)
    ]
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": tests}))
    for command in (("check", "rules", RULES), ("test", "rules", tmp_path / "test.yml")):
        done = subprocess.run(["promtool", *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
