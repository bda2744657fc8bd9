"""The lines that TypeScript needs help with: headers, a frame's type, and a reply that a callback sets."""
import os

import pika


def name_of(frame: pika.frame.Method):
    return frame.method.queue


class Client:
    def __init__(self):
        self.response = None

    def on_dead(self, ch, method, properties, body):
        print('try', properties.headers['tries'] + 1, properties.headers['x-death'][0]['reason'])
        self.response = body

    def call(self, text):
        self.response = None
        properties = pika.BasicProperties(headers={'tries': 1}, expiration='0')
        channel.basic_publish('', waiting, text, properties)
        while self.response is None:
            connection.process_data_events(time_limit=None)
        return self.response.decode()


parameters: pika.connection.Parameters = pika.connection.URLParameters(os.environ['AMQP_URL'])
print('parameters' if isinstance(parameters, pika.connection.Parameters) else 'other')
connection = pika.BlockingConnection(parameters)
channel = connection.channel()
dead = name_of(channel.queue_declare('', exclusive=True))
route = {'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead}
waiting = name_of(channel.queue_declare('', exclusive=True, arguments=route))
client = Client()
channel.basic_consume(dead, client.on_dead, auto_ack=True)
print(client.call('hello'))

counts = []
connection.call_later(0, lambda *args: counts.append(len(args)))
connection.add_callback_threadsafe(lambda *args: counts.append(len(args)))
while len(counts) < 2:
    connection.process_data_events(time_limit=None)
print('arguments', *counts)
connection.close()
print('done')
