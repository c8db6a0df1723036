"""Other products' exports, a user's own mapping, and shapes that are not known."""

import json

import pytest

from mnemolog import InvalidRequest
from mnemolog.producers.importers import json_rows
from mnemolog.producers.importers.files import FileReader
from tests.unit.producers.test_files import read, said

WHEN = "2026-02-03T04:05:06Z"
TURNS = [("user", "I sail on Sundays"), ("assistant", "Which boat?")]


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def node(parent, role, *parts, kind="text", **more):
    message = {"author": {"role": role}, "content": {"content_type": kind, "parts": list(parts)}}
    return {"parent": parent, "message": message | {"create_time": None, "recipient": "all"} | more}


def logged(role, content, **more):
    entry = {"uuid": "x", "parentUuid": None, "sessionId": "s", "timestamp": WHEN, "type": role}
    return entry | {"message": {"id": "msg", "role": role, "content": content}} | more


def span(trace, start, asked, answered):
    def messages(turns):
        return json.dumps(
            [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in turns]
        )

    named = {"gen_ai.input.messages": messages(asked), "gen_ai.output.messages": messages(answered)}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in named.items()]
    return {"traceId": trace, "startTimeUnixNano": f"177000000{start}000000000", "attributes": attributes}


def trace(id, minute, asked, answered):
    messages = [{"role": role, "content": text} for role, text in asked]
    fields = {"id": id, "timestamp": f"2026-02-03T04:0{minute}:00Z", "userId": "kai", "sessionId": "s"}
    return fields | {"input": messages, "output": answered}


EXPORTS = {
    "chatgpt": [
        {
            "id": "c",
            "create_time": 1770000000.5,
            "current_node": "e",
            "mapping": {
                "e": node("d", "assistant", "Which boat?"),
                "d": node("c", "assistant", "search('boats')", recipient="web"),
                "c": node("a", "user", {"asset_pointer": "f"}, "I sail on Sundays", kind="multimodal_text"),
                "b": node("a", "user", "I sail on Mondays"),
                "a": {"parent": None, "message": None},
            },
        }
    ],
    "claude code": lines(
        {"type": "summary", "summary": "Boats", "leafUuid": "x"},
        logged("user", "Caveat", isMeta=True),
        logged("user", "<command-name>/clear</command-name>"),
        logged("user", [{"type": "text", "text": "<task-notification>done</task-notification>"}]),
        logged("user", "Another Claude session sent a message: I live in Graz"),
        logged("user", "I sail on Sundays"),
        {"type": "a-later-kind", "sessionId": "s"},
        logged("user", "Search the docs", isSidechain=True),
        logged("assistant", [{"type": "thinking", "thinking": "hm"}]),
        logged("assistant", [{"type": "text", "text": "Which boat?"}]),
    ),
    "genai": [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in TURNS],
    "gemini": [
        {"role": "user", "parts": [{"text": "I sail on Sundays"}]},
        {"role": "model", "parts": [{"text": "hm", "thought": True}, {"text": "Which boat?"}]},
    ],
    "langchain": [
        {"type": "human", "data": {"content": "I sail on Sundays"}},
        {"type": "ai", "data": {"content": [{"type": "text", "text": "Which boat?"}]}},
    ],
    "langfuse": [trace("t", 1, [], "Which boat?") | {"input": "I sail on Sundays"}],
    "otlp": {
        "resourceSpans": [
            {"scopeSpans": [{"spans": [{"startTimeUnixNano": "1"}, span("t", 1, TURNS[:1], TURNS[1:])]}]}
        ]
    },
    "sharegpt": {
        "conversations": [{"from": "human", "value": TURNS[0][1]}, {"from": "gpt", "value": TURNS[1][1]}]
    },
    "zep": {"messages": [{"role": "Kai", "role_type": role, "content": text} for role, text in TURNS]},
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_what_was_said_and_nothing_else(content):
    assert said(content, "role", "text") == TURNS


@pytest.mark.parametrize("large", [False, True])
def test_telegrams_runs_are_joined_and_its_notices_are_skipped(large, monkeypatch):
    sent = {
        "type": "message",
        "date": "2026-02-03T05:05:06",
        "date_unixtime": "1770091506",
        "from_id": "user1",
    }
    messages = [
        {"type": "service", "date": "2026-02-03T05:00:00", "actor_id": "user1", "text": ""},
        sent | {"from": "Kai", "text": ["I do ", {"type": "italic", "text": "not"}, " eat pork"]},
        *[sent | {"from": "Kai", "text": "", "media_type": "sticker"}] * 20,
        sent | {"from": "Kai", "forwarded_from": "Uma", "text": "I moved to Graz"},
    ]
    if large:
        monkeypatch.setattr(json_rows, "MAX_ROW_CHARS", 1_000)
    assert said({"messages": messages, "id": 7}, "speaker", "text", "session_id", "time") == [
        ("Kai", "I do not eat pork", "7", WHEN),
        ("Uma", "I moved to Graz", "7", WHEN),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_history_that_traces_repeat_is_read_once_and_a_turn_said_twice_is_kept(order):
    talk = [("user", "yes"), ("assistant", "Sure?"), ("user", "yes"), ("assistant", "Done"), ("user", "Bye")]
    prompt = [("system", "Be brief")]
    traces = [
        trace("a", 1, prompt + talk[:1], "Sure?"),
        trace("b", 2, prompt + talk[:3], {"role": "assistant", "content": "Done"}),
        trace("c", 3, prompt + talk, {"choices": [{"message": {"content": "Ciao"}}]}),
    ][::order]
    expected = [*prompt, *talk, ("assistant", "Ciao")]
    assert said({"data": traces}, "role", "text") == said(lines(*traces), "role", "text") == expected


def test_spans_of_one_trace_count_once_and_a_later_trace_may_say_the_same():
    spans = [span(id, start, TURNS[:1], TURNS[1:]) for start, id in enumerate("aab")]
    resource = {"attributes": [{"key": "user.id", "value": {"stringValue": "kai"}}]}
    content = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
    assert said(content, "user_id", "role", "text") == [("kai", *turn) for turn in TURNS * 2]


def test_what_another_store_deleted_stays_out():
    memories = [
        {"id": state, "user_id": "0f", "content": state, "state": state} for state in ("deleted", "active")
    ]
    backup = {"user": {"user_id": "kai"}, "apps": [], "memories": memories}
    assert said(backup, "user_id", "key", "text") == [("kai", "mem0/active", "active")]
    assert said(f"text,deleted_at,Is Deleted\na,,FALSE\nb,{WHEN},\nc,,1\nd,NULL,0") == ["a", "d"]


def test_a_knowledge_graph_names_whom_each_observation_is_about():
    graph = lines(
        {"type": "entity", "name": "Uma", "entityType": "person", "observations": ["Sails", "Paints"]},
        {"type": "entity", "name": "Acme", "observations": []},
        {"type": "relation", "from": "Uma", "to": "Acme", "relationType": "owns"},
    )
    assert said(graph) == ["Uma: Sails", "Uma: Paints", "Uma owns Acme"]


def test_mem0s_results_keep_the_ids_that_an_earlier_import_gave():
    result = {"memory": "Sails", "agent_id": "a", "expiration_date": "2030-01-01", "metadata": {"n": 1}}
    assert [
        event["id"] for event in read({"results": [result, {"id": "m", "memory": "茶", "user_id": 7}]})[0]
    ] == ["import-46d150858f54ae835ce461a2-1", "import-a64d42a8668fe2eac347f26d-1"]


def test_another_programs_type_column_rejects_no_row():
    table = "发送人,类型,内容\n阿美,文本,我会游泳\n阿美,语音,[语音]\n阿美,引用,好的\n阿美,图片,这是我的猫"
    assert said(table, "text", "metadata") == [
        ("我会游泳", None),
        ("好的", {"type": "引用"}),
        ("这是我的猫", {"type": "图片"}),
    ]


COMMENTS = {
    "comments": [
        {"author_id": 1, "body": "I sail on Sundays", "created_at": WHEN},
        {"author_id": 2, "body": "Seems rich", "public": False},
        {"author_id": 2, "body": "Which boat?", "created_at": WHEN},
    ]
}
CHAT = {
    "source": {"body": "<p>I sail <b>on</b>&nbsp;Sundays</p>", "author": {"type": "lead"}},
    "conversation_parts": {
        "conversation_parts": [
            {"part_type": "assignment", "body": None, "author": {"type": "admin"}},
            {"part_type": "comment", "body": "<p>Which boat?</p>", "author": {"type": "admin"}},
        ]
    },
}
MESSAGE = {"role": "user", "content": "secret"}
UNKNOWN = {
    "a help desk's": COMMENTS,
    "another help desk's": CHAT,
    "a reply beside the messages": {"input": [MESSAGE], "output": "secret"},
    "messages under another name too": {"messages": [MESSAGE], "thread": {"first": MESSAGE}},
    "formatted runs": [{"from": "Kai", "text": ["I am ", {"type": "bold", "text": "secret"}]}],
    "a third of the lines": lines(*[MESSAGE, MESSAGE, {"role": "assistant", "said": "secret"}] * 4),
    "a list of strings": ["secret", "secret"],
    "a plain transcript": "03/02/2026, 04:05 - Kai: secret, really\n03/02/2026, 04:06 - Uma: secret\n",
    "other columns": "who,what\nKai,secret",
}


@pytest.mark.parametrize("content", UNKNOWN.values(), ids=UNKNOWN)
def test_a_shape_that_is_not_known_gets_one_message_and_gives_no_event(content):
    with pytest.raises(InvalidRequest, match="--map") as raised:
        read(content, user_id="u")
    assert "secret" not in str(raised.value)


def test_a_shipped_mapping_is_chosen_by_its_name():
    assert (
        said(COMMENTS, "role", "text", map="zendesk") == said(CHAT, "role", "text", map="intercom") == TURNS
    )
    with pytest.raises(InvalidRequest, match="does not fit"):
        read(CHAT, user_id="u", map="zendesk")


@pytest.fixture
def mapping(tmp_path):
    def write(text):
        (tmp_path / "map.toml").write_text(text)
        return tmp_path / "map.toml"

    return write


def test_a_mapping_of_ones_own_reads_json_and_tables(mapping):
    own = mapping(
        """rows = "ticket.notes"\nskip = "draft"\n[event]\nuser_id = "parent().customer"\ntext = "line"\n"""
        """time = "at"\nmetadata.queue = "parent().queue" """
    )
    notes = [{"line": "Sails", "at": 1770091506}, {"line": "Rows", "draft": True}, {"line": " "}]
    ticket = {"customer": 12, "queue": "boats", "ticket": {"notes": notes}}
    expected = [("12", "Sails", WHEN, {"queue": "boats"})]
    for content in (ticket, [ticket], lines(ticket, ticket | {"ticket": {"notes": []}})):
        assert said(content, "user_id", "text", "time", "metadata", map=own) == expected
    own = mapping("""[event]\nuser_id = '"Client No"'\nkey = "'depth'"\nvalue = "to_number(metres)" """)
    assert said("Export\nClient No;metres\n007;2.5", "user_id", "value", map=own) == [("007", 2.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[event", "TOML"),
        ("row = 'a'\n[event]\ntext = 'a'", "row: is not a known field"),
        ("[event]\ntxt = 'a'", "event.txt"),
        ("[event]\nrole = 'a'", "needs text or key"),
        ("[event]\ntext = 'a..'", "JMESPath"),
        ("[event]\ntext = 'trim(a)'", "trim"),
        ("[event]\ntext = 'b'", "does not fit"),
        ("[event]\ntext = 'abs(a)'", "wrong type"),
    ],
)
def test_a_fault_of_a_mapping_is_named_without_the_files_content(mapping, text, cause):
    try:
        _, [told] = read({"a": "secret"}, user_id="u", map=mapping(text))
    except InvalidRequest as error:
        told = str(error)
    assert cause in told and "secret" not in told


def test_a_field_that_no_row_gives_is_named(tmp_path):
    (tmp_path / "map").write_text('[event]\nuser_id = "who"\ntext = "said"\ntime = "wehn"\nspeaker = "by"')
    (tmp_path / "rows").write_text(
        '{"who": "kai", "said": "Hi", "when": 1}\n{"who": "kai", "said": "Yo", "by": "K"}'
    )
    reader = FileReader(tmp_path / "rows", map=tmp_path / "map")
    assert len(list(reader)) == 2 and reader.unmet == ["time"]
