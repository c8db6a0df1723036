import pytest

from tests.unit.memory.in_process import Memories


class Talk(Memories):
    """One user, in one session unless a turn names another."""

    def say(self, text=None, **fields):
        return super().say(text, **{"session_id": "s"} | fields)

    def given(self, *texts, **fields):
        for text in texts:
            self.say(text, **fields)
        return self

    def facts(self):
        return {record.key: record.value for record in self.active() if record.key}

    def turns(self):
        return [record.text for record in self.active() if record.key is None]

    def shown(self):
        return " ¦ ".join(record.text for record in self.active())

    def fact(self, key):
        return self.state.by_key("user", key)


@pytest.fixture
def talk():
    return Talk()


@pytest.fixture(scope="session")
def new_talk():
    """Takes the fields of a perception policy."""
    return Talk
