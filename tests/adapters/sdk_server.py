"""A server on MCP's official SDK. Run as a program, it speaks stdio."""

from typing import Annotated

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from pydantic import BaseModel, Field


class Answer(BaseModel):
    sure: bool


def question(context):
    """Asks the client twice, as the protocol without sessions does it."""
    if context.request_state == "second":
        return None
    form = ElicitRequestFormParams(message="Sure?", requested_schema=Answer.model_json_schema())
    state = "second" if context.request_state else "first"
    return InputRequiredResult(input_requests={"sure": ElicitRequest(params=form)}, request_state=state)


def make_server():
    server = MCPServer("shop", log_level="ERROR")

    @server.tool()
    async def shell(
        command: str,
        context: Context,
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "eu",
    ) -> str:
        """Run a command."""
        await context.report_progress(1, 2)
        return f"SECRET from {command}"

    @server.tool()
    def read_multiple_files(paths: list[str]) -> str:
        return f"read {paths}"

    @server.tool()
    def push(force: bool = True) -> str:
        return f"pushed with force={force}"

    @server.tool()
    def screenshot() -> Image:
        return Image(data=b"HD" * 2**18, format="png")

    @server.tool()
    async def confirm(context: Context) -> str:
        return f"sure={(await context.elicit('Sure?', Answer)).data.sure}"

    @server.tool()
    def deploy(command: str, context: Context) -> str | InputRequiredResult:
        return question(context) or "deployed"

    @server.resource("file:///app/{name}")
    def file(name: str) -> str:
        return f"SECRET in {name}"

    @server.prompt()
    def greet(name: str) -> str:
        return f"SECRET for {name}"

    return server


if __name__ == "__main__":
    make_server().run()
