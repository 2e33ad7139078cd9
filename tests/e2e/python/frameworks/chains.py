from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="gpt-4o-mini")
one_variable = ChatPromptTemplate.from_template("About {topic}") | model
two_variables = (ChatPromptTemplate.from_template("{tone}: {text}") | model).with_retry()
two_calls = RunnableParallel(a=model, b=model)
plain = RunnableLambda(lambda value: [value, None])
