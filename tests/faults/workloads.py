"""The workflows of the mixed load, and the output that each must give."""

from peer import result_of

LINKS = ["a", "b", "c", "d", "e"]
ITEMS = [{"id": link} for link in LINKS]
TURNS = 3
SIZES = {"large": 9 << 10, "megabyte": 1 << 20}
QUESTION = {"agent": "human://input", "system_prompt": "Well?"}


def write_all(box):
    """The path of each workflow, by kind."""
    agent = box.agent
    again = {"target": "write", "when": f"${{last.result.turn}} < {TURNS}"}
    model = {"agent": "llm://openai/gpt-4o-mini", "system_prompt": "${user.tag}", "tools": ["builtin://calculator"]}
    child = {"agent": "workflow://chain.yaml", "inputs": {"tag": "${user.tag}-child"}}
    workflows = {
        "chain": {link: agent(*LINKS[:index][-1:]) for index, link in enumerate(LINKS)},
        "fan-out": {"root": agent(), **{link: agent("root") for link in LINKS}, "last": agent(*LINKS)},
        "foreach": {"plan": agent(give=ITEMS), "visit": {**agent(), "foreach": "plan", "item_key": "$.id"}},
        "loop": {"write": agent(), "last": {**agent("write"), "back_edge": again}},
        "model": {"model": {**model, "inputs": {"sum": "6 * 7"}}, "last": agent("model")},
        "human": {"first": agent(), "ask": {**QUESTION, "depends_on": ["first"]}, "last": agent("first", "ask")},
        "nested": {"first": agent(), "child": {**child, "depends_on": ["first"]}, "last": agent("first", "child")},
        **{kind: {"first": agent(size=size), "last": agent("first", size=size)} for kind, size in SIZES.items()},
    }
    return {kind: box.workflow(kind, nodes) for kind, nodes in workflows.items()}


def answer_for(tag):
    return f"the answer for {tag}"


def output_of(kind, tag):
    """What the last node must give."""
    match kind:
        case "chain":
            received = []
            for link in LINKS:
                received = [result_of(tag, link, received)]
            return received[0]
        case "fan-out":
            return result_of(tag, "last", [result_of(tag, link, [result_of(tag, "root")]) for link in LINKS])
        case "foreach":
            results = [result_of(tag, f"visit::{item['id']}", [item]) for item in ITEMS]
            items = [
                {"key": item["id"], "item": item, "status": "completed", "result": result, "error": None}
                for item, result in zip(ITEMS, results, strict=True)
            ]
            return {"results": results, "total": len(ITEMS), "succeeded": len(ITEMS), "failed": [], "items": items}
        case "loop":
            received = []
            for _ in range(TURNS):
                written = result_of(tag, "write", received)
                received = [written, result_of(tag, "last", [written])]
            return received[1]
        case "model":
            return result_of(tag, "last", [f"{tag} 42"])
        case "human":
            return result_of(tag, "last", [result_of(tag, "first"), answer_for(tag)])
        case "nested":
            return result_of(tag, "last", [result_of(tag, "first"), output_of("chain", f"{tag}-child")])
        case _:
            return result_of(tag, "last", [result_of(tag, "first", size=SIZES[kind])], SIZES[kind])
