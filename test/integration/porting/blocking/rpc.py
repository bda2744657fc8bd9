"""Request and reply on one connection, waiting in each of the ways that programs do."""
import os

import pika

REPLY_TO = pika.BasicProperties(reply_to='amq.rabbitmq.reply-to')
connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
response = None


def serve(ch, method, properties, body):
    ch.basic_publish('', properties.reply_to, body.upper())
    ch.basic_ack(method.delivery_tag)


def on_response(ch, method, properties, body):
    global response
    response = body.decode()
    if response == 'LAST':
        ch.close()


channel.basic_consume(queue, serve)
channel.basic_consume('amq.rabbitmq.reply-to', on_response, auto_ack=True)

for request, time_limit in [('waiting', None), ('polling', 0), ('patient', 60)]:
    response = None
    channel.basic_publish('', queue, request, REPLY_TO)
    while response is None:
        connection.process_data_events(time_limit=time_limit)
    print(response)

channel.basic_publish('', queue, 'last', REPLY_TO)
channel.start_consuming()
print(response)
connection.close()
print('done')
