name: scheduled
description: Runs each weekday morning, once `binex scheduler add` has been given this file.
schedule: {cron: "0 9 * * MON-FRI", timezone: Europe/Paris}

nodes:
  greet:
    agent: local://echo
