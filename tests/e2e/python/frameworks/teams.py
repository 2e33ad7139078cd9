import os

from autogen import ConversableAgent, LLMConfig
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

client = OpenAIChatCompletionClient(model="gpt-4o-mini")
member = AssistantAgent("one", client)
team = RoundRobinGroupChat([member, AssistantAgent("two", client)], max_turns=2)
agent = AssistantAgent("alone", client)

settings = {"api_type": "openai", "model": "gpt-4o-mini", "base_url": os.environ["OPENAI_BASE_URL"]}
classic = ConversableAgent("classic", llm_config=LLMConfig(settings))
