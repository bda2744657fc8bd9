"""A publisher class that sends from a timer, keeps track of confirms, and retries a refused login."""
import os

import pika

FULL_AT_THREE = {'x-max-length': 3, 'x-overflow': 'reject-publish'}


class Sender:
    def __init__(self, parameters):
        self.channel = self.queue = None
        self.count = 0
        self.pending = set()
        self.connection = pika.SelectConnection(parameters, self.connected, self.refused, self.ended)

    def connected(self, connection):
        connection.channel(on_open_callback=self.opened)

    def refused(self, connection, error):
        print('not connected:', 'closed' if connection.is_closed else 'open')
        connection.ioloop.call_later(0.01, connection.ioloop.stop)

    def ended(self, connection, reason):
        print('ended:', type(reason).__name__, reason.reply_code, reason.reply_text)
        connection.ioloop.stop()

    def opened(self, channel):
        self.channel = channel
        channel.add_on_return_callback(self.returned)
        channel.queue_declare('', exclusive=True, arguments=FULL_AT_THREE, callback=self.declared)

    def declared(self, frame):
        self.queue = frame.method.queue
        self.channel.confirm_delivery(self.confirmed)
        self.connection.ioloop.call_later(0, self.send)

    def send(self):
        self.count += 1
        key = 'nowhere' if self.count == 2 else self.queue
        properties = pika.BasicProperties(app_id='sender', headers={'número': self.count})
        self.channel.basic_publish('', key, 'message %d' % self.count, properties, mandatory=True)
        self.pending.add(self.count)

    def returned(self, channel, method, properties, body):
        print('returned', method.reply_code, properties.headers['número'], body.decode())

    def confirmed(self, frame):
        print(frame.method.NAME.split('.')[1], frame.method.delivery_tag)
        self.pending.remove(frame.method.delivery_tag)
        if self.count < 5:
            self.connection.ioloop.call_later(0.001, self.send)
        else:
            print('pending:', len(self.pending))
            self.channel.close()
            self.connection.close()


for password in ['wrong', 'guest']:
    parameters = pika.URLParameters(os.environ['AMQP_URL'])
    parameters.credentials = pika.PlainCredentials('guest', password)
    Sender(parameters).connection.ioloop.start()
print('done')
