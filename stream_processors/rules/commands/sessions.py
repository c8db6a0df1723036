"""The end of a conversation session."""

from mnemolog.schemas.fields import Id
from mnemolog.stream_processors.rules.commands.command import Command
from mnemolog.stream_processors.rules.state import Decision, Occasion, State


class EndSession(Command):
    """Changes no memory. Its place in the log tells the distil processor not to wait for more."""

    op = "end_session"

    session_id: Id

    @property
    def session(self) -> str:
        return self.session_id

    def decide(self, state: State, occasion: Occasion) -> Decision:
        return Decision("applied", rule="session.ended")
