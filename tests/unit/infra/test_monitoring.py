import json
import logging
import re
from pathlib import Path

import pytest

from mnemolog.cli.reference.metrics import series
from mnemolog.infra.monitoring.logs import Lines
from mnemolog.infra.workers import LOCAL_GROUPS

ROOT = Path(__file__).parents[3]
FILES = ROOT / "infra/monitoring"


@pytest.mark.parametrize("file", ["alerts.yml", "grafana/dashboards/mnemolog.json"])
def test_every_metric_and_label_that_a_file_names_exists(file):
    named = re.findall(r"\b(mnemolog_\w+)(?:\{([^}]*)\})?", (FILES / file).read_text())
    known = series()
    assert len(named) > 10
    for name, selector in named:
        assert set(re.findall(r"(\w+)=~?\\?\"", selector)) <= set(known[name])


def test_prometheus_scrapes_every_process():
    assert f"[service, {', '.join(LOCAL_GROUPS)}]" in (FILES / "prometheus.yml").read_text()


def test_a_log_line_is_json_and_leaves_out_an_exceptions_message():
    try:
        int("a user's words")
    except ValueError as error:
        record = logging.LogRecord("x", logging.ERROR, "", 0, "two\nlines", (), (ValueError, error, None))
    line = Lines(as_json=True).format(record)
    assert "\n" not in line and "words" not in line
    assert json.loads(line)["error"].startswith("ValueError at test_monitoring.py")
