import inspect
import json
import pydoc
import subprocess
import sys
from unittest.mock import create_autospec

import pytest

import mnemolog
from mnemolog import Event, NotAuthenticated, SetupRequired
from mnemolog.producers.arguments import EventFields, PatchFields
from mnemolog.producers.http.address import Locator
from mnemolog.producers.http.calls.recall import RecallFields
from mnemolog.schemas.recall import RecallRequest
from mnemolog.schemas.writes import Patch

# What is not a base dependency is hidden, and each attempt of ours to import it is recorded.
BASE_ONLY = """
import sys
BASE = {"mnemolog", "confluent_kafka", "cryptography", "cffi", "_cffi_backend", "_openssl", "orjson",
        "httpcore", "h11", "anyio", "certifi", "idna", "pydantic", "pydantic_core", "annotated_types",
        "typing_extensions", "typing_inspection", "ijson", "jmespath", "dateutil", "six", "tzdata"}
ours = []

class Hide:
    def find_spec(self, name, path=None, target=None):
        top = name.partition(".")[0]
        if top not in BASE and top not in sys.stdlib_module_names and not top.startswith("_sysconfigdata"):
            frame = sys._getframe(1)
            while "importlib" in frame.f_code.co_filename:
                frame = frame.f_back
            if frame.f_globals["__name__"].startswith("mnemolog"):
                ours.append(name)
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Hide())
from mnemolog import *
Client(), AsyncClient(), Producer().close()
Mem0Memory(), MemoryTools(user_id="u")
print(ours, sorted({name.split(".")[1] for name in sys.modules if name.startswith("mnemolog.")}))
"""


def test_the_sdk_needs_only_the_base_dependencies():
    done = subprocess.run([sys.executable, "-c", BASE_ONLY], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "[] ['producers', 'schemas']\n")


def test_an_adapter_whose_extra_is_missing_names_it(monkeypatch):
    monkeypatch.setattr("mnemolog.find_spec", lambda name: None)
    extras = {"LangGraphStore": "langgraph", "AgentsSession": "openai-agents", "AdkMemoryService": "adk"}
    for name, extra in extras.items():
        with pytest.raises(ImportError, match=rf"mnemolog\[{extra}\]"):
            mnemolog.__getattr__(name)


def test_the_typed_arguments_are_the_schemas_fields():
    assert {"text", *EventFields.__annotations__} == set(Event.model_fields)
    assert {"query", *RecallFields.__annotations__} == set(RecallRequest.model_fields)
    assert set(PatchFields.__annotations__) == set(Patch.model_fields)


@pytest.mark.parametrize("kind", [mnemolog.Client, mnemolog.AsyncClient])
def test_help_and_mocks_see_the_real_signatures(kind):
    shown = pydoc.render_doc(kind, renderer=pydoc.plaintext)
    assert "query: str" in shown and "top_k: int" in shown and "plan.Send" not in shown
    assert inspect.signature(kind.get).return_annotation is mnemolog.Memory
    assert inspect.iscoroutinefunction(kind.recall) == (kind is mnemolog.AsyncClient)
    mock = create_autospec(kind, instance=True)
    mock.recall("where?", user_id="alice").close()
    mock.iter_memories(user_id="alice", key="plan")
    with pytest.raises(TypeError, match="usr_id"):
        mock.recall("where?", usr_id="alice")


@pytest.fixture
def home(tmp_path):
    (tmp_path / "mnemolog").mkdir()
    (tmp_path / "mnemolog/client.json").write_text(
        json.dumps({"url": "http://127.0.0.1:1", "api_key": "local"})
    )
    return {"XDG_DATA_HOME": str(tmp_path)}


def found(url, key, environ):
    address = Locator(url, key, environ).find()
    return address.url.origin, address.api_key


def test_arguments_come_before_the_environment_and_that_before_the_local_stack(home):
    environ = home | {"MNEMOLOG_URL": "https://env.test/", "MNEMOLOG_API_KEY": "env\n"}
    assert found("https://arg.test", "arg", environ) == ("https://arg.test", "arg")
    assert found(None, None, environ) == ("https://env.test", "env")
    assert (
        found(None, None, home) == found("http://127.0.0.1:1/", None, home) == ("http://127.0.0.1:1", "local")
    )
    assert found(None, "arg", home) == ("http://127.0.0.1:1", "arg")


def test_the_local_key_goes_to_no_other_url_and_replaces_no_empty_key(home):
    for url, key, more in [
        ("http://127.0.0.1:2", None, {}),
        (None, None, {"MNEMOLOG_URL": "http://a.test"}),
        (None, "", {}),
    ]:
        with pytest.raises(NotAuthenticated):
            found(url, key, home | more)


def test_a_missing_service_or_a_bad_url_says_what_to_do(home, tmp_path):
    with pytest.raises(SetupRequired, match="mnemolog up"):
        found(None, None, home | {"MNEMOLOG_HOME": str(tmp_path / "other")})
    with pytest.raises(SetupRequired, match="http://HOST:PORT"):
        found("localhost:8420", "key", {})
