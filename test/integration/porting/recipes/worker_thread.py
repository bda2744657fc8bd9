"""A thread does each message's work, and hands the ack back with add_callback_threadsafe."""
import functools
import os
import threading

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
threads = []


def finish(tag, result):
    print('result', result)
    channel.basic_ack(tag)
    if tag == 2:
        channel.stop_consuming()


def work(tag, n):
    connection.add_callback_threadsafe(functools.partial(finish, tag, n * n))


def received(ch, method, properties, body):
    thread = threading.Thread(target=work, args=(method.delivery_tag, int(body)))
    thread.start()
    threads.append(thread)


channel.basic_publish('', queue, '7')
channel.basic_publish('', queue, '12')
channel.basic_qos(prefetch_count=1)
channel.basic_consume(queue, received)
channel.start_consuming()
for thread in threads:
    thread.join()
connection.close()
print('done')
