# With STATUS_URL and CHAT_URL in .env: binex scheduler add nightly.yaml
name: nightly
description: Tells a chat what has changed on a status page since last night, or why it could not.
inputs:
  tone: {type: string, default: plain}
schedule: {cron: "0 3 * * *", vars: {tone: cheerful}}
nodes:
  page:
    agent: ${env.STATUS_URL}
    retry_policy: {max_retries: 3}
  news:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Say what has changed, in one ${user.tone} sentence.
    inputs: {before: "${previous.page.body}", now: "${page.body}"}
  post:
    agent: ${env.CHAT_URL}
    config: {json: {text: "${news.result}"}}
  alarm:
    agent: ${env.CHAT_URL}
    run: on_failure
    config: {json: {text: "${run.id} failed: ${error.post}"}}
