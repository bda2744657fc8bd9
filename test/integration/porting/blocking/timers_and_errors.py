"""Timers, and where the errors of timers and callbacks come out."""
import os

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue


def fail(*args):
    raise TypeError('on purpose')


def publish():
    channel.basic_publish('', queue, 'from a timer')


def received(ch, method, properties, body):
    connection.sleep(0.01)
    print('received', body.decode())
    ch.basic_ack(method.delivery_tag)
    connection.call_later(0, ch.stop_consuming)


withdrawn = connection.call_later(0, lambda: print('withdrawn'))
connection.remove_timeout(withdrawn)
connection.call_later(0.01, lambda: print('timer'))
connection.process_data_events(time_limit=None)
connection.add_callback_threadsafe(lambda: print('added'))
print('before')
connection.sleep(0.01)

connection.call_later(0, fail)
try:
    connection.sleep(60)
except TypeError as error:
    print('sleep raises', error)

connection.call_later(0, publish)
channel.basic_consume(queue, received)
channel.start_consuming()
print('stopped')

tag = channel.basic_consume(queue, print)
connection.call_later(0, fail)
try:
    channel.start_consuming()
except TypeError as error:
    print('start_consuming raises', error)
channel.basic_cancel(tag)

channel.basic_consume(queue, fail)
publish()
try:
    while True:
        connection.process_data_events(time_limit=None)
except TypeError as error:
    print('process_data_events raises', error)

connection.call_later(3600, print)
connection.close()
try:
    connection.add_callback_threadsafe(print)
except pika.exceptions.ConnectionWrongStateError:
    print('closed')
print('done')
