"""The stores that nearly every part needs, as one value."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from mnemolog.schemas.envelope import SERVICE_LEASE, pack
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.kafka import Kafka
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.deployment import require_keyring, require_servable
from mnemolog.sinks.postgres.faults import note_damage
from mnemolog.sinks.postgres.in_flight import InFlight
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.postgres.policies import Policies
from mnemolog.sinks.postgres.spaces import Spaces


@dataclass(frozen=True, slots=True)
class Stores:
    kafka: Kafka
    database: Database
    keyring: Keyring
    policies: Policies
    spaces: Spaces
    in_flight: InFlight

    def check_keyring(self) -> None:
        with self.database.connection() as connection:
            require_servable(connection, self.keyring)
            require_keyring(connection, self.keyring.root.id)

    def undecided(self) -> int:
        """How many records of the events topic ingest has yet to commit."""
        ends = self.kafka.offsets(self.kafka.topics.events)
        with self.database.connection() as connection:
            decided = read_offsets(connection)
        return sum(max(0, end - decided.get(partition, 0)) for partition, end in ends.items())

    def note_damage(self, error: BaseException) -> None:
        """If the error is of a row that does not open, the status names its subject from now on."""
        if isinstance(error, BrokenSeal) and error.subject_id is not None:
            with self.database.connection() as connection:
                note_damage(connection, error.subject_id)

    def send(self, subject: Subject, credential: str, entries: Iterable[bytes]) -> list[Future[None]]:
        """The one way in: seal entries in a credential's name, and put them on the events topic."""
        lease = Lease.grant(subject, credential, SERVICE_LEASE)
        return [self.kafka.send(self.kafka.topics.events, packed.record) for packed in pack(lease, entries)]
