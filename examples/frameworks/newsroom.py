from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from crewai import Agent, Crew, Task
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

MODEL = "gpt-4o-mini"

outliner = ChatPromptTemplate.from_template("Outline a short article on {topic}.") | ChatOpenAI(model=MODEL)

writer = Agent(role="Writer", goal="Write clearly", backstory="A science journalist.", llm=MODEL)
writers = Crew(
    agents=[writer],
    tasks=[Task(description="Write from this outline: {outline}", expected_output="Three paragraphs", agent=writer)],
)

reviewer = AssistantAgent("reviewer", OpenAIChatCompletionClient(model=MODEL), system_message="Tighten this article.")
