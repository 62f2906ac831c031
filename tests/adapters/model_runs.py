"""Each framework's real loop with `model_calls=True`, around a scripted model called "scripted".

A `Conversation` is made with the model's replies: texts, exceptions, or TOOL for a call of the tool `look`.
Each reply costs 10 tokens in, 4 of them cached, and 5 out. As with OpenAI, a stream says so only if asked.
"""

import asyncio
from contextlib import asynccontextmanager

TOOL = object()
USAGE = {"input_tokens": 10, "output_tokens": 5, "cached_tokens": 4}


def look() -> str:
    """Look something up."""
    return "found"


class Conversation:
    """`say` returns the run's last words. `heard` has the user's texts in each request to the model."""

    def __init__(self, bus, replies, *, tool=look, **options):
        self.replies, self.heard, self.tool = iter(replies), [], tool
        self.start(bus, {"model_calls": True} | options)

    def reply(self, heard):
        self.heard.append(heard)
        if isinstance(reply := next(self.replies), Exception):
            raise reply
        return reply


class LangChain(Conversation):
    def start(self, bus, options):
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        from hookbus.adapters.langchain import Guard

        middleware = [Guard(bus, **options)]
        self.agent = create_agent(
            self.model(), [self.tool], middleware=middleware, checkpointer=InMemorySaver()
        )

    def model(conversation):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessageChunk
        from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

        def answer(messages):
            reply = conversation.reply([each.text for each in messages if each.type == "human"])
            usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
            usage["input_token_details"] = {"cache_read": 4}
            calls = [{"name": "look", "args": {}, "id": f"call-{len(messages)}"}] if reply is TOOL else []
            return AIMessageChunk("" if calls else reply, tool_calls=calls, usage_metadata=usage)

        class Scripted(BaseChatModel):
            model_name: str = "scripted"
            stream_usage: bool | None = None
            _llm_type = "scripted"

            def bind_tools(self, tools, **options):
                return self.bind(tools=[])

            def _generate(self, messages, *arguments, **options):
                return ChatResult(generations=[ChatGeneration(message=answer(messages))])

            def _stream(self, messages, *arguments, **options):
                chunk = answer(messages)
                chunk.usage_metadata = chunk.usage_metadata if self.stream_usage else None
                yield ChatGenerationChunk(message=chunk)

        return Scripted()

    def say(self, text):
        return self.agent.invoke({"messages": text}, self.config)["messages"][-1].text

    @property
    def config(self):
        return {"configurable": {"thread_id": "chat"}}


class LangChainStreamed(LangChain):
    def say(self, text):
        async def stream():
            return [
                each
                async for each in self.agent.astream({"messages": text}, self.config, stream_mode="messages")
            ]

        assert asyncio.run(stream())
        return self.agent.get_state(self.config).values["messages"][-1].text


class LangGraph(LangChain):
    def start(self, bus, options):
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import tools_condition

        from hookbus.adapters.langchain import Guard

        guard, graph = Guard(bus, **options), StateGraph(MessagesState)
        model = self.model().bind_tools([self.tool])
        model = guard.model(model) if options["model_calls"] else model
        graph.add_node(
            "model", (lambda state: state["messages"]) | model | (lambda reply: {"messages": reply})
        )
        graph.add_node("tools", guard.tool_node([self.tool]))
        graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges(
            "model", tools_condition
        )
        self.agent = graph.compile(checkpointer=InMemorySaver())


class LangGraphStreamed(LangGraph, LangChainStreamed):
    pass


class OpenAIAgents(Conversation):
    def start(self, bus, options):
        from agents import Agent, RunConfig, SQLiteSession, Usage, function_tool
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        from hookbus.adapters.openai_agents import Guard

        def respond(call):
            reply = self.reply([item["content"] for item in call.input if item.get("role") == "user"])
            item = function_call("look", {}, call_id=f"call-{len(self.heard)}") if reply is TOOL else None
            usage = Usage(requests=1, input_tokens=10, output_tokens=5, total_tokens=15)
            usage.input_tokens_details.cached_tokens = 4
            is_reported = not call.streamed or call.model_settings.include_usage
            return ModelStep([item or assistant_message(reply)], usage if is_reported else Usage())

        model = ScriptedModel([ModelStep.respond(respond) for _ in range(10)])
        model.model = "scripted"
        tools = [function_tool(self.tool, name_override="look")]
        self.agent = Guard(bus, **options)(Agent(name="shop", model="replaced", tools=tools))
        config = RunConfig(model=model, tracing_disabled=True, group_id="chat")
        self.options = {"run_config": config, "session": SQLiteSession("chat")}

    def say(self, text):
        from agents import InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered

        try:
            return asyncio.run(self.run(text))
        except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as tripped:
            assert str(tripped) == tripped.guardrail_result.output.output_info
            return str(tripped)

    async def run(self, text):
        from agents import Runner

        return (await Runner.run(self.agent, text, **self.options)).final_output


class OpenAIAgentsStreamed(OpenAIAgents):
    async def run(self, text):
        from agents import Runner

        result = Runner.run_streamed(self.agent, text, **self.options)
        assert [event async for event in result.stream_events()]
        return result.final_output


class PydanticAI(Conversation):
    def start(self, bus, options):
        from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, Tool, ToolCallPart
        from pydantic_ai.models import CompletedStreamedResponse
        from pydantic_ai.models.function import FunctionModel

        from hookbus.adapters.pydantic_ai import Guard

        def respond(messages, info):
            parts = [part for message in messages for part in message.parts]
            reply = self.reply([part.content for part in parts if part.part_kind == "user-prompt"])
            usage = RequestUsage(input_tokens=10, output_tokens=5, cache_read_tokens=4)
            return ModelResponse(
                [ToolCallPart("look", {}) if reply is TOOL else TextPart(reply)], usage=usage
            )

        class Scripted(FunctionModel):
            @asynccontextmanager
            async def request_stream(self, messages, settings, parameters, run_context=None):
                response = await self.request(messages, settings, parameters)
                yield CompletedStreamedResponse(
                    response, model_request_parameters=parameters, replay_events=True
                )

        model, self.history = Scripted(respond, model_name="scripted"), []
        self.agent = Agent(model, tools=[Tool(self.tool, name="look")], capabilities=[Guard(bus, **options)])

    def say(self, text):
        from pydantic_ai import AgentRunError, capture_run_messages

        with capture_run_messages() as messages:
            try:
                return asyncio.run(self.run(text, message_history=self.history, conversation_id="chat"))
            except AgentRunError as error:
                return str(error)
            finally:
                self.history = list(messages)

    async def run(self, text, **options):
        return (await self.agent.run(text, **options)).output


class PydanticAIStreamed(PydanticAI):
    async def run(self, text, **options):
        async def read(context, events):
            async for _ in events:
                pass

        return await super().run(text, event_stream_handler=read, **options)


CONVERSATIONS = [
    *(LangChain, LangChainStreamed, LangGraph, LangGraphStreamed),
    *(OpenAIAgents, OpenAIAgentsStreamed, PydanticAI, PydanticAIStreamed),
]
