from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import ModelInfo
from autogen_ext.models.openai import OpenAIChatCompletionClient
from crewai import Agent, Crew, Task
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

MODEL = "gpt-5.4-mini"

outliner = ChatPromptTemplate.from_template("Outline a short article on {topic}.") | ChatOpenAI(model=MODEL)

writer = Agent(role="Writer", goal="Write clearly", backstory="A science journalist.", llm=MODEL)
writers = Crew(
    agents=[writer],
    tasks=[Task(description="Write from this outline: {outline}", expected_output="Three paragraphs", agent=writer)],
)

# AutoGen must be told what a model can do if it is newer than AutoGen's own list.
info = ModelInfo(family="unknown", vision=True, function_calling=True, json_output=True, structured_output=True)
client = OpenAIChatCompletionClient(model=MODEL, model_info=info)
reviewer = AssistantAgent("reviewer", client, system_message="Tighten this article.")
