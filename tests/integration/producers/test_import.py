import io
import json

from mnemolog import Client, Mem0Memory, import_file


def held(client, user):
    return [
        (memory.id, memory.version, memory.reinforcements) for memory in client.iter_memories(user_id=user)
    ]


def test_the_command_reports_bad_rows_and_a_second_run_adds_only_what_was_mended(
    stack, keys, client, user, tmp_path
):
    rows = [
        "客服记录;;",
        "User ID;Time;Content",
        f"{user};2026-03-14T09:00:00+08:00;订单7301已经发货了",
        f"{user};2026/3/15 9:00;发票抬头写成星河科技",
        ";;",
        f"{user};2026-03-16T09:00:00+08:00;下周二下午有人在家收货",
    ]
    file = tmp_path / "聊天 记录.csv"
    file.write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    env = {"MNEMOLOG_API_KEY": keys["writer"]}

    first = stack.cli("import", file, env=env, check=False)
    assert first.returncode == 1 and "Sent 2 event(s): 2 applied." in first.stdout
    assert first.stderr.startswith("line 4: time:") and "--timezone" in first.stderr
    before = held(client, user)

    second = stack.cli("import", file, "--timezone", "Asia/Shanghai", "--json", env=env)
    assert json.loads(second.stdout)["outcomes"] == {"applied": 3}
    after = held(client, user)
    assert after[: len(before)] == before and len(after) > len(before)
    assert "星河科技" in client.recall("发票抬头", user_id=user).memories[0].text

    file.write_text("\n".join(rows), encoding="utf-16")
    assert import_file(client, file, timezone="Asia/Shanghai").events == 3
    assert held(client, user) == after


def test_real_chat_logs_keep_their_text_parts(client, user):
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    openai = [
        {"role": "system", "content": "You are a helpful assistant."},
        {
            "role": "user",
            "content": [{"type": "text", "text": "The kettle arrived dented"}, {"type": "image_url"}],
        },
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Parcel 88 was delivered on Monday"},
    ]
    result = {
        "type": "tool_result",
        "tool_use_id": "t1",
        "content": [{"type": "text", "text": "Voucher 52 issued"}],
    }
    anthropic = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "refund", "input": {}}]},
        {"role": "user", "content": [result, {"type": "text", "text": "A replacement lid would do"}]},
    ]
    lines = "".join(json.dumps({"messages": messages}) + "\n" for messages in (openai, anthropic))
    report = import_file(client, io.BytesIO(lines.encode()), user_id=user)
    assert (report.events, report.skipped, report.bad) == (5, 2, 0)
    turns = {memory.text: memory for memory in client.iter_memories(user_id=user)}
    assert turns["Voucher 52 issued"].role == turns["Parcel 88 was delivered on Monday"].role == "tool"
    assert turns["The kettle arrived dented"].session_id != turns["A replacement lid would do"].session_id


def test_no_more_than_a_window_is_ever_undecided_and_a_refused_event_names_its_line(stack, keys, user):
    sent = []

    class Watched(Client):
        def send(self, events, **options):
            earlier = self.outcomes([id for window in sent for id in window], user_id=user)
            assert "accepted" not in [outcome.status for outcome in earlier]
            sent.append([event.id for event in events])
            # Without the wait, so that the importer must ask again for what is undecided.
            return super().send(events, wait=False)

    rows = [{"id": f"e{n}", "user_id": user, "key": f"k{n}", "value": n} for n in range(25)]
    rows[12]["source"] = "verified"
    file = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
    with Watched(stack.url, keys["writer"], timeout=30) as watched:
        report = import_file(watched, file, window=10)
    assert list(map(len, sent)) == [10, 10, 5] and report.outcomes == {"applied": 24, "rejected": 1}
    assert [(row.line, "trusted" in row.cause) for row in report.bad_rows] == [(13, True)]


def test_mem0s_get_all_comes_in_as_it_was(client, user):
    results = [
        {
            "id": "a1",
            "memory": "Likes oolong tea",
            "hash": "x",
            "metadata": {"topic": "food"},
            "user_id": user,
        }
        | {"created_at": "2025-03-14T09:00:00.123456-07:00", "updated_at": None},
        {
            "id": "a2",
            "memory": "住在上海",
            "metadata": None,
            "user_id": user,
            "agent_id": "sales",
            "run_id": "r1",
        }
        | {"created_at": "2025-03-15T09:00:00+00:00", "updated_at": "2025-03-16T09:00:00+00:00"},
    ]
    for _ in range(2):
        assert import_file(client, io.BytesIO(json.dumps({"results": results}).encode())).bad == 0
    same = ("memory", "metadata", "user_id", "agent_id", "run_id")
    found = Mem0Memory(client).get_all(filters={"user_id": user})["results"]
    assert [list(map(one.get, same)) for one in found] == [list(map(one.get, same)) for one in results]
    assert [memory.time.day for memory in client.iter_memories(user_id=user)] == [14, 16]


def test_an_old_file_with_no_times_does_not_bring_an_erased_user_back(stack, user, tmp_path):
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    old.write_text(f"user_id,text\n{user},The spare key is under the gnome\n")
    with Client(stack.url, stack.api_key, timeout=30) as admin:
        assert import_file(admin, old).outcomes == {"applied": 1}
        admin.erase(user_id=user)
        new.write_bytes(old.read_bytes())
        for copy in (old, new, io.BytesIO(old.read_bytes())):
            assert import_file(admin, copy).outcomes == {"erased": 1}
        new.write_text(f"user_id,text\n{user},The greenhouse needs a new pane\n")
        assert import_file(admin, new, allow_erased=True).outcomes == {"applied": 1}
        assert import_file(admin, old).outcomes == {"erased": 1}
