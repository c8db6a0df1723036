import json
import subprocess

import confluent_kafka

from mnemolog.producers.kafka.consumer import make_missing
from tests.integration.harness import COMMAND


def test_a_topic_goes_in_once_through_a_kill_and_bad_records_become_dead_letters(
    stack, keys, client, user, eventually
):
    topic, config = f"orders-{user}", stack.settings.kafka.client_config()
    env = stack.env | {"MNEMOLOG_API_KEY": keys["writer"]}
    missing = stack.cli("consume", topic, env=env, check=False)
    assert missing.returncode != 0 and "no topic" in missing.stderr

    make_missing(config, [topic])
    producer = confluent_kafka.Producer(config)
    steps = [{"user_id": user, "key": "step", "value": f"s{n}"} for n in range(600)]
    untrusted = {"user_id": user, "text": "secret", "source": "verified"}
    for value in (*map(json.dumps, [*steps, untrusted, {"note": "secret"}]), "secret", None):
        producer.produce(topic, value)
    assert producer.flush(30) == 0

    def version():
        return sum(memory.version for memory in client.memories(user_id=user, key="step").memories)

    command = [*COMMAND, "consume", topic]
    with subprocess.Popen(command, env=env) as first:
        try:
            eventually(version, 60)
        finally:
            first.kill()
    letters = confluent_kafka.Consumer(config | {"group.id": user, "enable.auto.commit": False})
    letters.assign([confluent_kafka.TopicPartition(f"{topic}.dead-letters", 0, 0)])
    found = {}

    def all_failed():
        for message in letters.consume(10, 0.2):
            assert b"secret" not in message.value()
            letter = json.loads(message.value())
            found[letter["offset"]] = letter["cause"]
        return len(found) == 3

    # Another group reads all again, as this one would have if the kill had come before its first commit.
    with subprocess.Popen([*command, "--group", user], env=env, stdout=subprocess.PIPE, text=True) as second:
        try:
            eventually(all_failed, 60)
            eventually(lambda: committed(letters, topic) == 604, 60)
        finally:
            second.terminate()
            letters.close()
        assert "600 applied" in second.stdout.read()
    [step] = client.iter_memories(user_id=user)
    assert (step.value, step.version, step.reinforcements) == ("s599", 600, 0)
    assert "trusted" in found[600] and "--map" in found[601] and "JSON" in found[602]


def committed(consumer, topic):
    return consumer.committed([confluent_kafka.TopicPartition(topic, 0)], 10)[0].offset
