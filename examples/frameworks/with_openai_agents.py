"""An agent of the OpenAI Agents SDK whose refund is blocked, under the policy in docs/frameworks.md."""

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from hookbus import AsyncProducer
from hookbus.adapters.openai_agents import Guard


@function_tool
def refund(amount: int) -> str:
    return f"Refunded {amount}"


call = function_call("refund", {"amount": 900}, call_id="1")
model = ScriptedModel([[call], [assistant_message("I cannot refund that.")]])

agent = Guard(AsyncProducer(source="billing-agent"))(Agent(name="billing", model=model, tools=[refund]))
result = Runner.run_sync(agent, "Refund 900", run_config=RunConfig(tracing_disabled=True))
print(result.new_items[1].output)
