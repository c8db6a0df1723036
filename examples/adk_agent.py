"""A Google ADK agent that remembers from one session to the next. It needs `mnemolog[adk]`."""

import asyncio

from google.adk import Agent, Runner
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import InMemorySessionService
from google.adk.tools import preload_memory
from google.genai.types import ModelContent

from mnemolog import AdkMemoryService


class Printer(BaseLlm):
    """Stands in for a model such as "gemini-flash-latest", so that this runs with no key."""

    async def generate_content_async(self, llm_request, stream=False):
        print("The model gets:", *(part.text for each in llm_request.contents for part in each.parts))
        yield LlmResponse(content=ModelContent("Noted."))


async def remember(callback_context):
    await callback_context.add_session_to_memory()


agent = Agent(
    name="waiter", model=Printer(model="none"), tools=[preload_memory], after_agent_callback=remember
)
runner = Runner(
    app_name="bistro",
    agent=agent,
    session_service=InMemorySessionService(),
    memory_service=AdkMemoryService(),
)


async def main():
    await runner.run_debug("I am allergic to peanuts", user_id="alice", session_id="monday", quiet=True)
    await runner.run_debug("What am I allergic to?", user_id="alice", session_id="friday", quiet=True)


asyncio.run(main())
