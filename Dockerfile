FROM python:3.11-slim AS build
WORKDIR /src
COPY uv.lock ./
COPY scripts/get_uv.py scripts/
RUN python scripts/get_uv.py .tools/bin/uv
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/hookbus UV_COMPILE_BYTECODE=1
RUN .tools/bin/uv sync --frozen --no-default-groups --extra server --extra otel --no-editable

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home hookbus && install -d -o hookbus -m 700 /archive
COPY --from=build /opt/hookbus /opt/hookbus
ENV PATH=/opt/hookbus/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/hookbus
EXPOSE 8750
ENTRYPOINT ["hookbus"]
CMD ["--help"]
