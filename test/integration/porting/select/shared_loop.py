"""The shape of Tornado and asyncio consumers: a timer reconnects, on the loop that is running."""
import asyncio
import os

import pika
from pika.adapters.asyncio_connection import AsyncioConnection

loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
reasons = []


def connect():
    connection = AsyncioConnection(pika.URLParameters(os.environ['AMQP_URL']), connected)
    connection.add_on_close_callback(ended)


def connected(connection):
    if reasons:
        connection.close()
    else:
        print('<cut>')


def ended(connection, reason):
    reasons.append(type(reason).__name__)
    if len(reasons) == 1:
        connection.ioloop.call_later(0.01, connect)
        connection.ioloop.call_later(0, print).cancel()
    else:
        connection.ioloop.stop()


connect()
loop.run_forever()
print(*reasons)
print('done')
