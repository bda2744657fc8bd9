"""A SIGTERM handler lets the message in hand finish, and leaves the others in the queue."""
import os
import signal
import time

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
stopping = False


def on_sigterm(number, frame):
    global stopping
    stopping = True
    connection.add_callback_threadsafe(channel.stop_consuming)


def received(ch, method, properties, body):
    print('<SIGTERM>')
    while not stopping:
        time.sleep(0.01)
    connection.sleep(0.05)
    ch.basic_ack(method.delivery_tag)
    print('finished', body.decode())


signal.signal(signal.SIGTERM, on_sigterm)
channel.confirm_delivery()
for job in ['first', 'second', 'third']:
    channel.basic_publish('', queue, job)
channel.basic_qos(prefetch_count=1)
channel.basic_consume(queue, received)
channel.start_consuming()
print('next', channel.basic_get(queue)[2].decode())
connection.close()
print('done')
