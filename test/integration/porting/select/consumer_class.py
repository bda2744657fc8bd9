"""A consumer class that reconnects after a loss, and shuts down in order on Ctrl+C."""
import functools
import os

import pika

NAME = os.environ['NAME']


class Listener:
    def __init__(self, jobs):
        self.jobs = jobs
        self.connection = self.channel = self.tag = None

    def run(self):
        self.connection = pika.SelectConnection(
            parameters=pika.URLParameters(os.environ['AMQP_URL']),
            on_open_callback=self.connected,
            on_open_error_callback=self.disconnected,
            on_close_callback=self.disconnected)
        self.connection.ioloop.start()

    def connected(self, connection):
        print('connected')
        connection.channel(on_open_callback=self.opened)

    def disconnected(self, connection, reason):
        print('connection ended:', type(reason).__name__)
        connection.ioloop.stop()

    def opened(self, channel):
        self.channel = channel
        channel.add_on_close_callback(self.closed)
        channel.exchange_declare(exchange=NAME, exchange_type='topic', callback=self.declare)

    def closed(self, channel, reason):
        print('channel', channel.channel_number, 'ended:', type(reason).__name__)
        if not (self.connection.is_closing or self.connection.is_closed):
            self.connection.close()

    def declare(self, frame):
        print(frame.method.NAME)
        self.channel.queue_declare('', exclusive=True, callback=self.bind)

    def bind(self, frame):
        queue = frame.method.queue
        self.channel.queue_bind(queue, NAME, 'job.*', callback=functools.partial(self.limit, queue))

    def limit(self, queue, frame):
        print(frame.method.NAME)
        self.channel.basic_qos(prefetch_count=1, callback=functools.partial(self.consume, queue))

    def consume(self, queue, frame):
        print(frame.method.NAME)
        self.tag = self.channel.basic_consume(queue, self.received)
        for job in self.jobs:
            self.channel.basic_publish(NAME, 'job.new', job)

    def received(self, channel, method, properties, body):
        print('received', method.delivery_tag, body.decode())
        channel.basic_ack(method.delivery_tag)
        if body.startswith(b'<'):
            # After a round trip the ack has left, so the cue finds the program idle.
            cue = functools.partial(print, body.decode())
            channel.basic_qos(callback=lambda _: self.connection.ioloop.call_later(0, cue))

    def leave(self):
        self.channel.basic_cancel(self.tag, self.cancelled)
        self.connection.ioloop.start()

    def cancelled(self, frame):
        print(frame.method.NAME, 'ours' if frame.method.consumer_tag == self.tag else 'foreign')
        self.channel.close()


for jobs in [['a', 'b', '<cut>'], ['c', '<SIGINT>']]:
    listener = Listener(jobs)
    try:
        listener.run()
    except KeyboardInterrupt:
        print('interrupted')
        listener.leave()
print('done')
