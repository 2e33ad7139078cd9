from binex.models._base import TextEnum


class AgentHealth(TextEnum):
    ALIVE = "alive"
    SLOW = "slow"
    DEGRADED = "degraded"
    DOWN = "down"
