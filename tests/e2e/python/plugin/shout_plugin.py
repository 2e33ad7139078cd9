from binex.models import Artifact, Lineage


class ShoutPlugin:
    prefix = "shout"

    def create_adapter(self, uri, node_config):
        return Shout(uri, **node_config)


class Shout:
    def __init__(self, uri, mark="!"):
        self.uri, self.mark = uri, mark

    async def execute(self, task, input_artifacts, trace_id):
        content = f"{self.uri}: {input_artifacts[0].content.upper()}{self.mark}"
        return [Artifact(id="same", run_id="", type="text", content=content, lineage=Lineage(produced_by=""))]
