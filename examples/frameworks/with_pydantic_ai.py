"""A Pydantic AI agent whose refund is blocked, under the policy in docs/frameworks.md."""

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from hookbus import AsyncProducer
from hookbus.adapters.pydantic_ai import Guard


def refund(amount: int) -> str:
    return f"Refunded {amount}"


script = iter([ToolCallPart("refund", {"amount": 900}), TextPart("I cannot refund that.")])
model = FunctionModel(lambda messages, info: ModelResponse([next(script)]))

agent = Agent(model, tools=[refund], capabilities=[Guard(AsyncProducer(source="billing-agent"))])
print(agent.run_sync("Refund 900").all_messages()[2].parts[0].content)
