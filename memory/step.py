"""One event or command on its way into a subject's log."""

from dataclasses import dataclass

from mnemolog.memory.commands.command import Command
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.memory.decide import add_event_reads, decide_event
from mnemolog.memory.guard.trust import within_trust
from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.redaction import Redactor
from mnemolog.perception.guard.verdicts import Concern
from mnemolog.perception.perceived import Perceived
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.sealing import Subject


@dataclass(slots=True)
class Step:
    """All that can be known of a write before its subject is locked."""

    subject: Subject
    context: EventContext
    body_hash: bytes  # of the write as it was sent, so that a resend is known for one
    write: Perceived | Command | Decision  # a decision, if it was refused without a look at the state
    payload: bytes | None = None  # what the log keeps of the write
    concern: Concern | None = None  # what screening found in an event
    redacted: tuple[str, ...] = ()  # the kinds of secret that were removed

    @property
    def event_hash(self) -> bytes:
        return self.context.seed

    @property
    def op(self) -> str:
        return self.write.op if isinstance(self.write, Command) else "event"

    @property
    def session_id(self) -> str | None:
        if isinstance(self.write, Perceived):
            return self.write.event.session_id
        return self.write.session if isinstance(self.write, Command) else None

    @property
    def follows_origins(self) -> bool:
        return isinstance(self.write, Command) and self.write.follows_origins

    def refused(self, decision: Decision) -> "Step":
        return Step(self.subject, self.context, self.body_hash, decision)

    def add_reads(self, reads: ReadSet) -> None:
        """Name all that `decide` may look at."""
        if isinstance(self.write, Perceived):
            add_event_reads(reads, self.write, self.concern, self.context)
        elif isinstance(self.write, Command):
            self.write.add_reads_on(self.context, reads)

    def decide(self, state: State) -> Decision:
        """Read `payload` and `redacted` afterwards: a patch is redacted here, where its key is known."""
        write, context = self.write, self.context
        if isinstance(write, Decision):
            return write
        if isinstance(write, Perceived):
            return decide_event(state, write, self.concern, context)
        if isinstance(write, PatchMemory):
            redactor = Redactor(context.policy.guard.redact)
            write = write.without_secrets(state, redactor)
            self.payload = entry(write.encode(), context.emitted_at, "command")
            self.redacted = redactor.removed
        return within_trust(state, write.decide(state, context), context)
