"""A background thread keeps the connection going, while the main one hands it publishes."""
import functools
import os
import threading
import time

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
running = True


def pump():
    while running:
        connection.process_data_events(time_limit=1)


def publish(reading):
    channel.basic_publish('', queue, reading)
    print('published', reading)


def finish():
    global running
    running = False


thread = threading.Thread(target=pump)
thread.start()
for reading in ['one', 'two', 'three']:
    time.sleep(0.001)
    connection.add_callback_threadsafe(functools.partial(publish, reading))
connection.add_callback_threadsafe(finish)
thread.join()
print('first', channel.basic_get(queue)[2].decode())
connection.close()
print('done')
