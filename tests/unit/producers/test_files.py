import io
import json
import tracemalloc
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog import InvalidRequest, read_events
from mnemolog.producers.importers import files, json_rows
from mnemolog.producers.importers import text as text_file

TABLE = (
    "user_id,time,role,text,key,value\n"
    '李娜,2026-03-14T09:00:00+08:00,user,"我每周三打羽毛球, ""always""\nand more",,\n'
    "007,2026-03-15T09:00:00+08:00,tool,,temperature,21.5\n"
)
EVENTS = [
    {"user_id": "李娜", "time": "2026-03-14T09:00:00+08:00", "role": "user"}
    | {"text": '我每周三打羽毛球, "always"\nand more'},
    {
        "user_id": "007",
        "time": "2026-03-15T09:00:00+08:00",
        "role": "tool",
        "key": "temperature",
        "value": 21.5,
    },
]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


def read(content, **options):
    """The events as JSON, and the bad rows as text."""
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    raw, bad = content.encode() if isinstance(content, str) else content, []
    events = [event.given() for event in read_events(io.BytesIO(raw), on_bad_row=bad.append, **options)]
    return events, [str(row) for row in bad]


def said(content, *names, **options):
    events, bad = read(content, user_id="u", **options)
    assert bad == []
    return [tuple(map(event.get, names)) if names else event["text"] for event in events]


SAVED = {
    "lines": LINES,
    "lines with gaps": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(EVENTS, indent=2),
    "wrapped": json.dumps({"events": EVENTS}),
    "objects in a row": "\n".join(json.dumps(event, indent=1) for event in EVENTS),
    "byte-order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "a trailing comma": json.dumps(EVENTS, indent=2).replace("}\n]", "},\n]"),
    "UTF-16": TABLE.encode("utf-16"),
    "UTF-16 with no mark": LINES.encode("utf-16-be"),
    "semicolons": TABLE.replace(",", ";").replace("; ", ", ").replace("21.5", "21,5"),
    "tabs": TABLE.replace(",", "\t").replace("\t ", ", "),
    "title": 'Message\n"Exported, 2026",,\n\n' + TABLE + ",,,,,\n\n" + TABLE.partition("\n")[0],
    "fenced table": f"```csv\n{TABLE}```\n",
    "fenced lines": f"```jsonl\n{LINES}```\n",
    "fenced, with a comment": f"// exported\n```json\n{json.dumps({'events': EVENTS}, indent=1)}\n```",
    "a data frame's gaps": json.dumps([{"key": float("nan"), "note": float("nan")} | one for one in EVENTS]),
    "other names": TABLE.replace("user_id,time,role,text", " User ID ,Timestamp,角色,CONTENT"),
    "other times": TABLE.replace("2026-03-14T09:00:00+08:00", "14 Mar 2026 9:00 AM GMT+8"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_however_a_file_is_saved_it_gives_the_same_events_with_the_same_ids(content):
    events, bad = read(content)
    assert (events, bad) == read(TABLE)
    assert [{name: value for name, value in event.items() if name != "id"} for event in events] == EVENTS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("我住在上海", "gbk"),
        ("Grüße aus Zürich", "cp1252"),
        ("저는 서울에 살아요", "euc-kr"),
        ("Mieszkam w Łodzi", "cp1250"),
        ("私は東京に住んでいます", "shift_jis"),
    ],
)
def test_another_encoding_is_never_guessed_and_no_row_goes_in_without_it(text, encoding, monkeypatch):
    monkeypatch.setattr(text_file, "PIECE_BYTES", 64)
    content = ("text\n" + "hello\n" * 300 + text).encode(encoding)
    with pytest.raises(InvalidRequest, match="--encoding"):
        next(read_events(io.BytesIO(content), user_id="u"))
    assert said(content, encoding=encoding)[-1] == text


@pytest.mark.parametrize("encoding", ["klingon", "hex", "rot13"])
def test_a_name_that_is_no_text_encoding_is_refused(encoding):
    with pytest.raises(InvalidRequest, match="encoding"):
        read("text\nhello", encoding=encoding)


@pytest.mark.parametrize(
    "spelled",
    [
        *(
            "2026-03-14 21:05",
            "2026/3/14 21:05:00",
            "14.03.2026 21:05",
            "3/14/2026 9:05 PM",
            "14/03/2026 21:05",
        ),
        *("March 14th, 2026 at 9:05pm", "14-Mar-26 21:05", "Sat, 14 Mar 2026 13:05:00 GMT", "20260314210500"),
        *("2026年3月14日 下午9点05分", "Sat Mar 14 2026 08:05:00 GMT-0500 (EST)", "2026-03-14 13:05:00 UTC"),
        *(
            "2026/03/14 21:05 +08:00",
            "2026年3月14日 星期六 21时05分00秒",
            "14 March 2026 9:05 p.m.",
            "2026.3.14 21:05",
        ),
        *(1773493500, "1773493500000", "46095.878472"),
    ],
)
def test_spellings_of_a_time(spelled):
    [(time,)] = said([{"text": "x", "time": spelled}], "time", timezone="Asia/Shanghai")
    assert datetime.fromisoformat(time) == datetime.fromisoformat("2026-03-14T21:05+08:00")


@pytest.mark.parametrize(
    ("cells", "options", "cause", "mended", "expected"),
    [
        ("2026-03-01 09:00,1", {}, "--timezone", {"timezone": "UTC"}, ("2026-03-01T09:00:00Z", 1)),
        ("01/02/2026 9:00Z,1", {}, "--date-order", {"date_order": "mdy"}, ("2026-01-02T09:00:00Z", 1)),
        (',"1,234"', {}, "--decimal", {"decimal": "comma"}, (None, 1.234)),
        (',"1,234"', {}, "--decimal", {"decimal": "point"}, (None, 1234)),
        ("2025-10-26 02:30,1", {"timezone": "Europe/Berlin"}, "change of the clocks", None, None),
        ("14 March 9:00,1", {"timezone": "UTC"}, "lacks a part", None, None),
        ("01 02 2026 9:00,1", {"timezone": "UTC"}, "day first", None, None),
        ("03/14/2026 9:00Z,1", {"date_order": "dmy"}, "not a date", None, None),
        ("14/03/26 9:00Z,1", {}, "short year", {"date_order": "dmy"}, ("2026-03-14T09:00:00Z", 1)),
        ("1 Mar 2026 9:00 CET+1,1", {}, "several offsets", None, None),
        ("2026-03-01 09:00 CST,1", {"timezone": "UTC"}, "several offsets", None, None),
    ],
)
def test_an_ambiguous_row_names_its_line_and_the_fix(cells, options, cause, mended, expected):
    table = f"key,time,value\nk,2026-01-01T00:00Z,x\nk,{cells}\n"
    before, [bad] = read(table, user_id="u", **options)
    assert bad.startswith("line 3: ") and cause in bad
    if mended:
        [same, added], _ = read(table, user_id="u", **mended)
        assert [same] == before
        assert (added.get("time"), added["value"]) == expected


def test_ids_tell_repeats_apart_and_outlast_a_repair_and_an_addition():
    first, _ = read('{"text":"ok"}\n{"text":\n{"text":"ok"}\n', user_id="u")
    second, _ = read('{"text":"ok"}\n{"text":"mended"}\n{"text":"ok"}\n{"text":"ok"}\n', user_id="u")
    assert first == [second[0], second[2]]
    assert len({event["id"] for event in second}) == 4


def test_real_chat_logs_keep_their_text_parts():
    picture = {"type": "image_url", "image_url": {"url": "data:"}}
    log = [
        {"role": "developer", "content": "Be brief"},
        {
            "role": "user",
            "content": [{"type": "text", "text": "one"}, picture, {"type": "text", "text": "two"}],
        },
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c"}]},
        {"role": "tool", "tool_call_id": "c", "content": "21"},
        {"type": "function_call", "name": "f", "arguments": "{}"},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, {"type": "tool_use"}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "content": "sunny"}, {"type": "text", "text": "ta"}],
        },
    ]
    expected = [
        ("system", "Be brief"),
        ("user", "one\ntwo"),
        ("tool", "21"),
        ("tool", "sunny"),
        ("user", "ta"),
    ]
    assert said(log, "role", "text") == said({"model": "m", "messages": log}, "role", "text") == expected
    assert said(log, "metadata") == [(None,)] * 5


def test_conversations_keep_their_users_and_sessions_apart():
    turns = [{"id": 1, "role": "user", "content": "hi"}, {"id": 2, "role": "assistant", "content": "hello"}]
    log = [{"messages": turns}, {"messages": turns}, {"messages": turns, "id": "c3", "user": "bob"}]
    found = said("\n".join(map(json.dumps, log)), "user_id", "session_id", "id")
    assert [user for user, _, _ in found] == ["u"] * 4 + ["bob"] * 2
    assert found[0][1] == found[1][1] != found[2][1] == found[3][1] != found[4][1] == "c3"
    assert len({id for _, _, id in found}) == 6


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("(3.5)", -3.5), ("3-", -3), ("７１．５", 71.5), ("12.0", 12), ("1.2E+4", 12000), ("(n/a)", "(n/a)")],
)
def test_spellings_of_a_number(cell, expected):
    assert repr(said(f"key,value\nk,{cell}", "value")) == repr([(expected,)])


@pytest.mark.parametrize(
    ("cell", "cause"), [("12.000", "--decimal"), ("#DIV/0!", "error"), ("NaN", "finite")]
)
def test_a_reading_that_is_unclear_or_failed_does_not_replace_a_good_one(cell, cause):
    [good], [bad] = read(f"key;value\nk;71,5\nk;{cell}", user_id="u")
    assert good["value"] == 71.5 and bad.startswith("line 3: value") and cause in bad


def test_the_case_of_a_header_does_not_change_the_metadata():
    assert read("TEXT,Order No\nhi,7", user_id="u") == read("text,order_no\nhi,7", user_id="u")
    assert said("text,metadata.orderNo\nhi,7", "metadata") == [({"orderNo": 7},)]


def test_other_columns_become_typed_metadata():
    table = "text,source,score,zip,metadata.vip,entities\nhi,web,10,02134,TRUE,a; b\n"
    expected = {"source": "web", "score": 10, "zip": "02134", "vip": True}
    assert said(table, "metadata", "entities") == [(expected, ["a", "b"])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"text":"a"}\n{"text":"secret \\ud83d"}\n{"text":"b"}', "surrogate"),
        ('{"text":"a"}\n{"text":"secret",,}\n{"text":"b"}', "not valid JSON"),
        ('{"text":"a"}\n{"role":"user","said":"secret"}\n{"text":"b"}', "no text"),
        ('{"text":"a"}\n{"key":"secret","value":NaN}\n{"text":"b"}', "NaN"),
        ('[{"text":"a"},\n{"text":"secret \\ud83d"},\n{"text":"b"}]', "surrogate"),
        ('[{"text":"a"},\n{"key":"secret","value":NaN},\n{"text":"b"}]', "NaN"),
        ('[{"text":"a"},{"text":"b"},\n{"text":secret},\n{"text":"c"}]', "reading stopped"),
        ('[{"text":"a"},\n"secret",\n{"text":"b"}]', "JSON object"),
        ('[{"text":"a"},\n' + "[" * 5000 + "]" * 5000 + ',\n{"text":"b"}]', "too deeply"),
        ('[{"text":"a"},\n{"text":"b"}', "ends before"),
        ('[{"text":"a"},{"text":"b"},\n"secret' + '\\"' * 200_000 + "\n]", "JSON"),
        ('text\n"secret\na\nb', "quote"),
        ("text,role\nsecret, yes,user\na,user\nb,user", "more cells"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_bad_row_is_reported_alone_without_its_content(content, cause):
    events, [bad] = read(content, user_id="u")
    assert [event["text"] for event in events] == ["a", "b"]
    assert bad.startswith("line 2") and cause in bad and "secret" not in bad


def test_an_export_is_not_read_as_events():
    with pytest.raises(InvalidRequest, match="import_export"):
        read('{"format": "mnemolog.export", "version": 1}\n{"text": "a"}', user_id="u")


def test_odd_text_is_kept():
    odd = ["a\x00b", "<|endoftext|> </s>", "\u2028\x85\x0c" + "x", "=1+1"]
    assert said("\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in odd)) == odd


def test_what_cannot_be_read_at_all_says_why(tmp_path):
    (tmp_path / "book.csv").write_bytes(b"PK\x03\x04...")
    (tmp_path / "bare.csv").write_text("alice,hello\n")
    for name, cause in [
        ("book.csv", "as CSV"),
        ("bare.csv", "header"),
        ("none", "No such"),
        ("", "directory"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            list(read_events(tmp_path / name))


@pytest.mark.parametrize("shape", ["[%s]", '{"messages":[%s],"user_id":"late"}', '[{"text":"%s"}]'])
def test_one_huge_line_is_read_in_constant_memory(shape, monkeypatch):
    monkeypatch.setattr(text_file, "PIECE_BYTES", 16_384)
    for module in (json_rows, text_file):
        monkeypatch.setattr(module, "MAX_ROW_CHARS", 50_000)
    monkeypatch.setattr(files, "_SAMPLE_BYTES", 16_384)
    one_text = '"%s"' in shape
    file = io.BytesIO(
        (shape % ",".join(["x" * 8000 if one_text else '{"text":"%s"}' % ("x" * 8000)] * 400)).encode()
    )
    bad = []
    tracemalloc.start()
    users = [event.user_id for event in read_events(file, user_id="u", on_bad_row=bad.append)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (users, len(bad)) == (([], 1) if one_text else (["late" if "late" in shape else "u"] * 400, 0))
    assert peak < len(file.getvalue()) / 2


PIECES = [*'[]{}",:;\\\n\r\t\x00 ', "text", '"text"', '"messages"', '"time"', '"role"', "1e999", "null", "中"]
NAMES = "id text content role type time date timezone key value metadata messages author message memory ttl"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123:/-. TZam", max_size=18),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=5)
    ),
    max_leaves=8,
)
NOISE = st.one_of(
    st.binary(max_size=40),
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    st.lists(st.sampled_from([*PIECES, "1", ".", "%"]), max_size=20).map(
        lambda row: "key,value,ttl\nk," + "".join(row)
    ),
    st.dictionaries(st.sampled_from(NAMES.split()), VALUES, max_size=4).map(json.dumps),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(NOISE, st.sampled_from([None, "json", "csv"]))
def test_any_file_ends_in_events_bad_rows_or_a_clear_error(content, format):
    try:
        events, bad = read(content, user_id="u", timezone="UTC", format=format)
    except InvalidRequest as error:
        assert "file" in str(error) or "line" in str(error)
    else:
        assert all(event["user_id"] for event in events) and all(row.startswith("line ") for row in bad)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.text('a"\\]},\n中😀', max_size=9).map("x{}".format), max_size=5), st.integers(5, 30))
def test_where_the_reads_fall_makes_no_difference(texts, size):
    content = json.dumps([{"text": text} for text in texts], ensure_ascii=False, indent=size % 2 or None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "PIECE_BYTES", size)
        assert said(content.replace("\n", "\r\n"), encoding="utf-8", format="json") == texts


@pytest.mark.parametrize(
    "table",
    ["时间,发送人,类型\n今天,小林,文本\n昨天,老周,图片", "Wann,Wer,Art,Notiz\n2026-03-01,user,text,Hallo\n"],
)
def test_a_row_that_holds_the_names_of_fields_is_not_taken_for_the_header(table):
    with pytest.raises(InvalidRequest, match="--map"):
        list(read_events(io.BytesIO(table.encode()), user_id="kai"))


def test_a_line_of_json_may_have_trailing_commas():
    lines = b'{"text": "a,}", "entities": ["x",],}\n{"text": "b"}\n{"text": "c"}'
    assert [event.text for event in read_events(io.BytesIO(lines), user_id="kai")] == ["a,}", "b", "c"]


def test_a_mapping_finds_a_column_in_any_case(tmp_path):
    (tmp_path / "map").write_text("[event]\nuser_id = 'Kunde'\ntext = '\"客户 留言\"'", "utf-8")
    [event] = read_events(io.BytesIO("KUNDE,客户留言\nkai,你好".encode()), map=tmp_path / "map")
    assert (event.user_id, event.text) == ("kai", "你好")
