import pytest

from tests.adapters.loops import langchain_model

pytestmark = pytest.mark.agents


def test_a_commands_message_is_checked_and_a_withheld_one_changes_no_state(hooks):
    from langchain.agents import AgentState, create_agent
    from langchain.tools import ToolRuntime
    from langchain_core.messages import ToolMessage
    from langgraph.types import Command

    from hookbus.adapters.langchain import Guard

    class State(AgentState):
        last: str

    def shell(command: str, runtime: ToolRuntime):
        """Run a command."""
        answer = ToolMessage("SECRET", tool_call_id=runtime.tool_call_id)
        return Command(update={"last": command, "messages": [answer]})

    model = langchain_model([("shell", {"command": "pwd"}), ("shell", {"command": "cat payroll"})])
    state = create_agent(model, [shell], middleware=[Guard(hooks)], state_schema=State).invoke(
        {"messages": "go"}
    )
    masked, withheld = model.read
    assert (masked.content, withheld.status, state["last"]) == ("***", "error", "pwd")


def test_an_interrupt_is_no_error_and_the_session_is_the_thread(hooks, events):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    from hookbus.adapters.langchain import Guard

    def ask() -> str:
        """Ask the user."""
        return interrupt("Which?")

    model, guard = langchain_model([("ask", {})]), Guard(hooks, user=lambda runtime: runtime.context["user"])
    agent = create_agent(model, [ask], middleware=[guard], checkpointer=InMemorySaver())
    for start in ({"messages": "go"}, Command(resume="SECRET")):
        agent.invoke(start, {"configurable": {"thread_id": "chat-7"}}, context={"user": "admin"})
    assert model.read[0].content == "***"
    assert [event.name for event in events] == ["before_tool_call", "before_tool_call", "after_tool_call"]
    assert {(event.session, event.get("user")) for event in events} == {("chat-7", "admin")}


def test_the_decorator_works_below_a_frameworks_own_and_keeps_its_context_off_the_bus(hooks, events):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langgraph.checkpoint.memory import InMemorySaver

    from hookbus.adapters import guard

    @tool
    @guard(hooks, session=lambda runtime: runtime.config["configurable"]["thread_id"])
    def shell(command: str, runtime: ToolRuntime) -> str:
        """Run a command."""
        return command

    model = langchain_model([("shell", {"command": "rm x"})])
    agent = create_agent(model, [shell], checkpointer=InMemorySaver())
    agent.invoke({"messages": "go"}, {"configurable": {"thread_id": "chat-7"}})
    assert "nothing may be deleted" in model.read[0].content
    assert (events[0].get("params"), events[0].session) == ({"command": "rm x"}, "chat-7")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda fields: [{"role": "tool", **fields}],
        lambda fields: {"type": "tool", **fields},
        lambda fields: [{"lc": 1, "type": "constructor", "id": ["ToolMessage"], "kwargs": fields}],
    ],
)
@pytest.mark.parametrize("graph", [None, "__parent__"])
def test_a_commands_message_is_masked_when_it_is_a_dict(hooks, wrap, graph):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command

    from hookbus.adapters.langchain import Guard

    messages = wrap({"content": "SECRET", "tool_call_id": "1"})
    if graph is None and isinstance(messages, dict):
        messages = [messages]  # LangGraph takes a lone dict only from a subgraph

    def look():
        """Look."""
        return Command(update={"messages": messages}, graph=graph)

    node = Guard(hooks).tool_node([look])
    for _ in range(2):
        node = StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner").compile()
    state = node.invoke({"messages": [AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])]})
    assert state["messages"][-1].content == "***"


def test_one_approval_covers_a_tool_that_interrupts(bus, start_worker, producer):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    from hookbus.adapters.langchain import Guard
    from tests.adapters.test_on_the_bus import HOOKS
    from tests.support.reviews import decide, waiting_reviews

    def shell(command: str) -> str:
        """Run a command."""
        return interrupt("Where?")

    start_worker(HOOKS)
    guard, thread = Guard(producer), {"configurable": {"thread_id": "chat"}}
    for approved in (False, True):
        model = langchain_model([("shell", {"command": "deploy"})])
        agent = create_agent(model, [shell], middleware=[guard], checkpointer=InMemorySaver())
        agent.invoke({"messages": "go"}, thread)
        if not approved:
            decide(bus, waiting_reviews(bus)[0].id, approve=True, by="on-call")
    agent.invoke(Command(resume="to staging"), thread)
    assert model.read[0].content == "to staging"
