"""The everyday commands, as a new user types them."""

import json


def test_the_demo_prints_the_services_answers(stack):
    output = stack.cli("demo").stdout
    answers = [line.split("->")[1].strip() for line in output.splitlines() if "Where does she live" in line]
    assert "Shanghai" in answers[0] and "Berlin" in answers[1] and answers[2] == "(nothing)"
    assert "sales: cancelled  ->  conflict" in output
    assert ": purged" in output and "receipt from milvus" in output


def test_remember_recall_and_history(stack, user):
    keyed = ("remember", "--user", user, "--key", "printer", "--value")
    stack.cli(*keyed, "[bold]Laser\x1b[2J")
    stack.cli(*keyed, '{"model": "Inkjet"}')
    stale = stack.cli(*keyed, "Dot matrix", "--expected-version", "1", check=False)
    assert stale.returncode == 1 and stale.stdout.startswith("conflict")

    found = json.loads(stack.cli("recall", "Which printer?", "--user", user, "--json").stdout)
    assert [memory["value"] for memory in found["memories"]] == [{"model": "Inkjet"}]
    history = stack.cli("history", "--user", user, "--key", "printer").stdout
    assert r"[bold]Laser\x1b[2J" in history and "Inkjet" in history


def test_a_policy_file_is_applied_and_a_bad_one_names_its_fault(stack, tmp_path):
    env = {"MNEMOLOG_API_KEY": stack.key(tenant="policy-file", role="admin")}
    file = tmp_path / "policy.toml"
    file.write_text("[recall]\nmax_tokens = 321\n", encoding="utf-8-sig")
    stack.cli("policy", "set", file, env=env)
    file.write_text("[recall]\nmax_tokns = 5\n")
    refused = stack.cli("policy", "set", file, env=env, check=False)
    assert refused.returncode == 1 and "max_tokns" in refused.stderr
    assert json.loads(stack.cli("policy", "show", env=env).stdout) == {"recall": {"max_tokens": 321}}
