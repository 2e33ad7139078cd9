# binex run examples/python/word-count.yaml --var text='the cat and the hat'
name: word-count
description: Two Python handlers, found beside this file
nodes:
  count:
    agent: local://words.count
    inputs:
      text: ${user.text}
  report:
    agent: local://words.report
    depends_on: [count]
