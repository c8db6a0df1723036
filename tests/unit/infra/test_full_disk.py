import shutil

import pytest

from mnemolog.infra.doctor import examine
from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.home import Home
from mnemolog.infra.stack.report import report


@pytest.mark.parametrize(("free", "full"), [(4096, True), (10**9, False)])
def test_a_full_disk_is_the_only_finding_and_the_cause(tmp_path, monkeypatch, free, full):
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    found = [(each.part, each.level) for each in examine(load_settings({"MNEMOLOG_HOME": str(tmp_path)}))]
    assert found == ([("disk", "fault")] if full else [("stack", "fault"), ("disk", "warning")])
    assert (report(Home(tmp_path)).cause or "").startswith("disk") == full
