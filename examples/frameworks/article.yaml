# pip install langchain-openai crewai autogen-agentchat 'autogen-ext[openai]'
# binex run examples/frameworks/article.yaml --var topic=tides
name: article
description: A LangChain chain, a CrewAI crew and an AutoGen agent in a row
nodes:
  outline:
    agent: langchain://newsroom.outliner
    inputs:
      topic: ${user.topic}
  draft:
    agent: crewai://newsroom.writers
    inputs:
      outline: ${outline.text}
  review:
    agent: autogen://newsroom.reviewer
    depends_on: [draft]
