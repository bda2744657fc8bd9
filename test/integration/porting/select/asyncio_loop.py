"""A program that schedules its work with the methods of asyncio's loop."""
import asyncio
import os

import pika
from pika.adapters.asyncio_connection import AsyncioConnection

loop = asyncio.new_event_loop()


def report():
    print('running' if loop.is_running() else 'stopped')


def connected(connection: pika.connection.Connection):
    loop.call_soon(print, 'soon', 1)
    loop.call_soon(print, 'cancelled').cancel()
    loop.call_soon_threadsafe(print, 'soon', 2)
    loop.call_soon(connection.close)
    report()


AsyncioConnection(pika.URLParameters(os.environ['AMQP_URL']), connected,
                  on_close_callback=lambda connection, reason: loop.stop(), custom_ioloop=loop)
report()
loop.run_forever()
report()
print('done')
