from crewai import LLM, Agent, Crew, Task

# One model object for both agents, whose lifetime counters CrewAI would add up twice.
model = LLM(model="gpt-4o-mini")
writer = Agent(role="Writer", goal="Write", backstory="Writes.", llm=model)
editor = Agent(role="Editor", goal="Edit", backstory="Edits.", llm=model)
crew = Crew(
    agents=[writer, editor],
    tasks=[
        Task(description="Write on {subject}", expected_output="A line", agent=writer),
        Task(description="Edit it", expected_output="A line", agent=editor),
    ],
)


class SyncOnly:
    def kickoff(self, inputs):
        return crew.kickoff(inputs=inputs)


sync_crew = SyncOnly()
