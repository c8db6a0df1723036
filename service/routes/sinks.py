"""A company's own stores, whose receipts each erasure waits for."""

from typing import Annotated

from fastapi import APIRouter, Path

from mnemolog.schemas.certificate import SigningKey
from mnemolog.schemas.errors import NotFound
from mnemolog.schemas.fields import Name
from mnemolog.schemas.outside import OutsideSink, OutsideSinks, SinkRequest
from mnemolog.service.context import Admin, Auditor, Wired
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1/sinks", tags=["Erasure"])


@router.get("")
def list_sinks(auditor: Auditor, context: Wired) -> OutsideSinks:
    """The tenant's outside sinks, and what a sink needs in order to get its orders and answer them."""
    keyring, topics = context.stores.keyring, context.stores.kafka.topics
    return OutsideSinks(
        tenant=auditor.tenant,
        sinks=keyring.outside.of_tenant(auditor.tenant),
        bootstrap_servers=context.kafka_servers,
        kafka_login=context.compliance_login,
        deletes_topic=topics.deletes,
        receipts_topic=topics.delete_receipts,
        signing_key=SigningKey.of(keyring.root.signing_key.public_key()),
    )


@router.put("/{name}")
def register_sink(
    name: Annotated[Name, Path()], request: SinkRequest, admin: Admin, context: Wired
) -> OutsideSink:
    """Later erasures of these scopes stay open until this sink has sent its receipt."""
    sink = context.stores.keyring.outside.register(admin.tenant, name, request)
    record_act(context.stores.database, admin, "sink.register", sink=name, **request.model_dump())
    return sink


@router.delete("/{name}", status_code=204)
def remove_sink(name: Annotated[Name, Path()], admin: Admin, context: Wired) -> None:
    """Erasures that wait for it then finish, and their certificates name it as unconfirmed."""
    outside = context.stores.keyring.outside
    if outside.get(admin.tenant, name) is None:
        raise NotFound("There is no such sink.")
    outside.remove(admin.tenant, name)
    record_act(context.stores.database, admin, "sink.remove", sink=name)
