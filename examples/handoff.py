"""A sales agent hands a customer over to support, and keeps its own notes to itself.

mnemolog up --detach
export SALES_KEY=$(mnemolog keys create --tenant shop --agent sales --role writer)
export SUPPORT_KEY=$(mnemolog keys create --tenant shop --agent support --role writer)
python examples/handoff.py
"""

import os
import uuid

from mnemolog import Client

customer = f"customer-{uuid.uuid4().hex[:8]}"
sales = Client(api_key=os.environ["SALES_KEY"])
support = Client(api_key=os.environ["SUPPORT_KEY"])

# Sales talks to the customer, and closes an order.
sales.remember("I prefer email to phone calls", user_id=customer, session_id="call-1")
sales.remember("We need the routers installed before our office opens", user_id=customer, session_id="call-1")
order = sales.remember(
    "Order 5821 for 12 AX-20 routers is placed", user_id=customer, key="order/5821/status", value="placed"
)
sales.remember("Would have accepted the routers without the discount", user_id=customer, visibility="agent")
sales.set_state("handoff", {"order": "5821", "next": "book the installation"}, user_id=customer)

# Support picks up later. The note and the shared memories are there; the private one is not.
print("Hand-off note:", support.state("handoff", user_id=customer).value)
print(support.recall("What did they order, and when do they need the routers?", user_id=customer).context)

# Both agents act on version 1 of the order. One wins, and the other is told.
for name, agent, status in (("support", support, "scheduled"), ("sales", sales, "cancelled")):
    outcome = agent.remember(
        f"Order 5821 is {status}",
        user_id=customer,
        key="order/5821/status",
        value=status,
        expected_version=order.version,
    )
    print(f"{name} sets the order to {status}: {outcome.status}")

for version in support.history(order.memory_id):
    print(f"version {version.version}: {version.value}, by {version.agent_id}")
