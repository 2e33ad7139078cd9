"""Agents of Pydantic AI and of the OpenAI Agents SDK, as their users write them."""

import agents
import pydantic_ai

agents.set_tracing_disabled(True)


async def of_pydantic(task, artifacts):
    agent = pydantic_ai.Agent("openai-chat:gpt-4o-mini", instructions="Be brief.")

    @agent.tool_plain
    def weather(city: str) -> str:
        return f"rain in {city}"

    first = await agent.run("use a tool")
    async with pydantic_ai.Agent("anthropic:claude-haiku-4-5").run_stream(first.output) as second:
        return await second.get_output()


async def of_openai(task, artifacts):
    agent = agents.Agent(name="helper", instructions="Be brief.", model="gpt-4o-mini")
    first = await agents.Runner.run(agent, "hello")
    second = agents.Runner.run_streamed(
        agent, [*first.to_input_list(), {"role": "user", "content": first.final_output}]
    )
    async for _ in second.stream_events():
        pass
    return second.final_output
