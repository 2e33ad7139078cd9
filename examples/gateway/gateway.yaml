# Start two agents (`binex scaffold agent` writes one), and set PRIMARY_URL and SPARE_URL in .env.
agents:
  - {name: primary, endpoint: "${PRIMARY_URL}", capabilities: [research]}
  - {name: spare, endpoint: "${SPARE_URL}", capabilities: [research], priority: 1}
fallback: {retry_count: 1, retry_base_delay_ms: 100}
workflows:
  - path: research.yaml
