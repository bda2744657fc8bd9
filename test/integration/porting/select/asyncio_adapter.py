"""An asyncio program: the loop is running already, and each message starts a task."""
import asyncio
import os

import pika
from pika.adapters.asyncio_connection import AsyncioConnection


async def main():
    loop = asyncio.get_running_loop()
    opened, closed, second_is_done = loop.create_future(), loop.create_future(), loop.create_future()
    tasks = []

    async def work(channel, method, body):
        if body == b'first':
            await second_is_done
        print('finished', body.decode())
        channel.basic_ack(method.delivery_tag)
        if body == b'second':
            second_is_done.set_result(None)

    def received(channel, method, properties, body):
        tasks.append(loop.create_task(work(channel, method, body)))

    connection = AsyncioConnection(
        pika.URLParameters(os.environ['AMQP_URL']),
        on_open_callback=lambda connection: connection.channel(on_open_callback=opened.set_result),
        on_close_callback=lambda connection, reason: closed.set_result(reason))
    channel = await opened
    declared = loop.create_future()
    channel.queue_declare('', exclusive=True, callback=declared.set_result)
    queue = (await declared).method.queue
    channel.basic_consume(queue, received)
    channel.basic_publish('', queue, 'first')
    channel.basic_publish('', queue, 'second')
    await second_is_done
    await asyncio.gather(*tasks)
    connection.close()
    print(type(await closed).__name__)


asyncio.run(main())
print('done')
