"""A publisher whose connection is lost while a message waits for its confirm."""
import os

import pika

cues = ['<cut>']

while True:
    try:
        connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish('amq.direct', 'nobody', 'first')
        if not cues:
            break
        print(cues.pop())
        while True:
            channel.basic_publish('amq.direct', 'nobody', 'more')
    except pika.exceptions.AMQPConnectionError:
        print('reconnecting')
connection.close()
print('done')
