"""The end of a conversation session."""

from mnemolog.memory.commands.command import Command
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import Id


class EndSession(Command):
    """Changes no memory. Its place in the log tells the distil processor not to wait for more."""

    op = "end_session"

    session_id: Id

    @property
    def session(self) -> str:
        return self.session_id

    def decide(self, state: State, context: EventContext) -> Decision:
        return Decision("applied", rule="session.ended")
