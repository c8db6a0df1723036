"""A monitor streams a pump's readings onto Kafka. Plain readings keep one memory; a spike gets its own.

mnemolog up --detach
python examples/device_monitor.py
"""

import random
import uuid
from datetime import UTC, datetime, timedelta

from mnemolog import Client, Producer

# A user may be a thing.
pump = f"pump-{uuid.uuid4().hex[:8]}"
start = datetime.now(UTC) - timedelta(hours=3)
noise = random.Random(7)

with Producer() as producer:
    for minute in range(180):
        degrees = 96.4 if minute == 140 else round(noise.uniform(70, 72), 1)
        # emit() only queues, so the sampling loop never waits on the network.
        last = producer.emit(
            f"The bearing temperature is {degrees} °C",
            user_id=pump,
            key="bearing/temperature",
            value=degrees,
            time=start + timedelta(minutes=minute),
        )
    # A user's events are decided in order, so the last one's outcome stands for all.
    print("180 readings sent; the last is", last.outcome(timeout=30).status)

memory = Client()
[latest] = memory.memories(user_id=pump, key="bearing/temperature").memories
print("Latest reading:", latest.value)

# A spike is working memory, which lasts 24 hours and is searched only when it is asked for.
for spike in memory.iter_memories(user_id=pump, filters={"type": "value_spike"}):
    print(f"Spike at {spike.time:%H:%M}: {spike.text}")
print(memory.recall("Was the bearing temperature unusual?", user_id=pump, include_working=True).context)
