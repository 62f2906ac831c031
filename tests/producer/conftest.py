import asyncio

import pytest

from hookbus import AsyncProducer, Producer


class Awaited:
    """An AsyncProducer behind plain methods, each on a new loop, so that one test serves both producers."""

    def __init__(self, *arguments, **options):
        self.producer = AsyncProducer(*arguments, **options)

    def __getattr__(self, name):
        async def call(*arguments, **options):
            async with self.producer:
                return await getattr(self.producer, name)(*arguments, **options)

        return lambda *arguments, **options: asyncio.run(call(*arguments, **options))


@pytest.fixture(params=[Producer, Awaited], ids=["plain", "async"])
def connect(request):
    made = []

    def connect(*arguments, **options):
        made.append(request.param(*arguments, **options))
        return made[-1]

    yield connect
    for producer in made:
        producer.close()
