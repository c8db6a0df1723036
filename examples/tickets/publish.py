"""Plays the help desk: puts tickets.jsonl on a new topic of the local broker. See tickets.toml."""

import subprocess
import sys
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

topic = sys.argv[1]
lines = subprocess.check_output([sys.executable, "-m", "mnemolog.cli", "env", "--kafka"], text=True)
config = dict(line.split("=", 1) for line in lines.splitlines())

admin = AdminClient(config)
admin.create_topics([NewTopic(topic, 1)])[topic].result()
producer = Producer(config)
for ticket in Path(__file__).with_name("tickets.jsonl").read_bytes().splitlines():
    producer.produce(topic, ticket)
producer.flush()
