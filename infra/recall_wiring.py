"""Makes the read path and the Valkey sink. Each imports only what its own process needs."""

from functools import partial
from typing import TYPE_CHECKING

from mnemolog.infra.wiring import Wiring, required, revealed
from mnemolog.sinks.cache.turns import TurnCache

if TYPE_CHECKING:
    from mnemolog.recall.engine import Audit, Recall
    from mnemolog.stream_processors.processor import Processor


def build_cache(wiring: Wiring) -> TurnCache:
    settings = wiring.settings
    return TurnCache(required(revealed(settings.valkey.url), "valkey.url"), settings.kafka.prefix)


def build_cache_sink(wiring: Wiring) -> "Processor":
    from mnemolog.stream_processors.cache_sink import CacheSink

    return CacheSink(wiring.stores, build_cache(wiring))


def build_recall(wiring: Wiring, audit: "Audit") -> "Recall":
    from mnemolog.language.models import load_reranker
    from mnemolog.recall.engine import Recall
    from mnemolog.recall.indexes import Indexes
    from mnemolog.recall.nearness import Nearness
    from mnemolog.recall.optional_models import Assistance

    settings, subjects, embedders = wiring.settings, wiring.keyring.subjects, wiring.embedders
    return Recall(
        database=wiring.database,
        subjects=subjects,
        policy_of=wiring.policies.get,
        indexes=Indexes(subjects.cache),
        turn_cache=build_cache(wiring),
        nearness=Nearness(
            wiring.database,
            wiring.vector_index,
            wiring.spaces.active,
            lambda space: embedders.get(space.model, space.url),
        ),
        assistance=Assistance(partial(load_reranker, settings.reranker.model, settings.cache), wiring.chat),
        audit=audit,
        clock=wiring.policies.now,
    )
