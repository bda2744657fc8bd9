"""A consumer that reconnects in a loop, tries several hosts, and stops on Ctrl+C."""
import os

import pika

refusing = pika.URLParameters(os.environ['AMQP_URL'])
refusing.virtual_host = 'missing'
hosts = [refusing, pika.URLParameters(os.environ['AMQP_URL'])]
cues = ['<cut>', '<SIGINT>']


def received(ch, method, properties, body):
    print('received', body.decode())
    ch.basic_ack(method.delivery_tag)
    ch.connection.call_later(0, lambda: print(cues.pop(0)))


while True:
    try:
        connection = pika.BlockingConnection(hosts)
        channel = connection.channel()
        queue = channel.queue_declare('', exclusive=True).method.queue
        channel.basic_publish('', queue, 'work')
        channel.basic_consume(queue, received)
        try:
            channel.start_consuming()
        except KeyboardInterrupt:
            print('interrupted')
            channel.stop_consuming()
        connection.close()
        break
    except pika.exceptions.AMQPConnectionError as error:
        print('reconnecting after', type(error).__name__)
print('done')
